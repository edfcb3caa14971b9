package store

import (
	"bytes"
	"slices"
	"strings"
	"testing"
)

func FuzzBackupIsRestoredWholeOrRefusedWithNothingChanged(f *testing.F) {
	s := open(f, place{dir: f.TempDir()})
	fill(f, s, 1, "text")
	whole := backup(f, s)
	const head, model = `{"format": "ebb-backup", "version": 1}` + "\n", `{"table": "models", "name": "a", "body": {}}` + "\n"
	f.Add(whole)
	f.Add(whole[:len(whole)-5])
	for _, text := range []string{
		"", head, head + `{"count": 0}`, head + model + `{"count": 1}`, head + model + `{"count": 2}`, head + model + model + `{"count": 2}`,
		head + `{"count": 0}` + "\n" + model, `{"format": "ebb-backup", "version": 99}` + "\n", head + strings.Replace(model, "models", "lease", 1) + `{"count": 1}`,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		before := contents(t, s)
		checkErr := CheckBackup(bytes.NewReader(file))
		restored, err := s.Restore(t.Context(), bytes.NewReader(file), true)
		after := contents(t, s)
		if err != nil {
			if !slices.Equal(after, before) {
				t.Errorf("it fails with %q, and leaves %d of %d documents", err, len(after), len(before))
			}
			return
		}
		// contents leaves out the table of restores.
		exact := file[0] == '{' && !bytes.Contains(file, []byte(restores.table))
		if checkErr != nil || len(after) > restored.Documents || exact && len(after) < restored.Documents {
			t.Errorf("%d of %d documents are restored, and the check says %v", len(after), restored.Documents, checkErr)
		}
	})
}
