package textfile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller/textfile"
)

func TestHowAFileWasSavedDoesNotChangeItsText(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	for _, saved := range []string{"ab", "\uFEFFab", "\xff\xfea\x00b\x00", "\xfe\xff\x00a\x00b"} {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if text, err := textfile.Read(path); string(text) != "ab" || err != nil {
			t.Errorf("%q gave %q, %v", saved, text, err)
		}
	}
}

func TestAFileWithNoEndIsRefused(t *testing.T) {
	if _, err := textfile.Read("/dev/zero"); err == nil || !strings.Contains(err.Error(), "/dev/zero is too large") {
		t.Errorf("got %v", err)
	}
}
