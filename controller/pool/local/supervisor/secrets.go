package supervisor

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// minRedacted is the length of the shortest line of a secret that is kept out of the log. Less would hide ordinary words.
const minRedacted = 8

// Secrets are the part of a job that reaches its supervisor through a pipe, and so is in no record.
type Secrets struct {
	Env   ebb.Env                     `json:"env,omitempty"`
	Files map[string]ebb.Confidential `json:"files,omitempty"`
}

// SecretsDir returns the folder that holds the job's secret files while it runs.
func (f Folder) SecretsDir() string { return f.Path("secrets") }

// EraseSecrets deletes the job's secret files.
func (f Folder) EraseSecrets() error { return os.RemoveAll(f.SecretsDir()) }

// receive returns the job with its secrets, and writes their files.
func (f Folder) receive(pipe io.Reader) (Job, error) {
	job, err := f.Job()
	if err != nil || !job.HasSecrets {
		return job, err
	}
	if err := json.NewDecoder(pipe).Decode(&job.Secrets); err != nil {
		return job, fmt.Errorf("receive its secrets: %w", err)
	}
	if job.Env = append(job.Env, job.Secrets.Env.Strings()...); job.Container != nil {
		job.Container.Env = append(job.Container.Env, job.Secrets.Env.Strings()...)
	}
	if len(job.Secrets.Files) == 0 {
		return job, nil
	}
	// An image's user may be anyone. The replica's folder keeps the host's other users out.
	err = cmp.Or(os.Mkdir(f.SecretsDir(), 0o700), os.Chmod(f.SecretsDir(), 0o755))
	for name, value := range job.Secrets.Files {
		path := filepath.Join(f.SecretsDir(), name)
		err = cmp.Or(err, os.WriteFile(path, []byte(value), 0o400), os.Chmod(path, 0o444))
	}
	if err != nil {
		return job, fmt.Errorf("write its secret files: %w", err)
	}
	return job, nil
}

// lines returns what must not reach the log, longest first.
func (s Secrets) lines() (lines []string) {
	values := make([]string, 0, len(s.Env)+len(s.Files))
	for _, e := range s.Env {
		values = append(values, e.Value)
	}
	for _, value := range s.Files {
		values = append(values, value.Text())
	}
	for line := range strings.FieldsFuncSeq(strings.Join(values, "\n"), endsLine) {
		if line = strings.TrimSpace(line); len(line) >= minRedacted {
			lines = append(lines, line)
		}
	}
	slices.SortFunc(lines, func(a, b string) int { return len(b) - len(a) })
	return lines
}

func endsLine(r rune) bool { return r == '\n' || r == '\r' }
