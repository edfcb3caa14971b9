package rigtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// Identity is what the test server says about itself in every prediction.
type Identity struct {
	PID  int               `json:"pid"`
	Tag  string            `json:"tag"`
	Args []string          `json:"args"`
	Env  map[string]string `json:"env"`
	Dir  string            `json:"dir"`
}

// TryAsk makes a prediction, and returns which test server answered.
func (a *API) TryAsk(endpoint ebb.Name) (Identity, error) {
	reply, err := a.Predict(endpoint, `{"instances": [1]}`)
	if err != nil {
		return Identity{}, err
	}
	var body struct{ Server Identity }
	if err := json.Unmarshal([]byte(reply.Body), &body); err != nil || reply.Status != http.StatusOK {
		return Identity{}, fmt.Errorf("prediction failed: %d %s", reply.Status, reply.Body)
	}
	return body.Server, nil
}

// Ask is TryAsk for a prediction that must succeed.
func (a *API) Ask(endpoint ebb.Name) Identity {
	a.t.Helper()
	return Must(a.TryAsk(endpoint))(a.t)
}

// Alive reports whether a process runs.
func Alive(pid int) bool {
	state, err := (&process.Process{Pid: int32(pid)}).Status()
	return err == nil && !slices.Contains(state, process.Zombie)
}

// ReadPID waits for a process ID to be written to a file.
func ReadPID(t testing.TB, file string) (pid int) {
	t.Helper()
	Eventually(t, func() error {
		text, err := os.ReadFile(file)
		if err == nil {
			pid, err = strconv.Atoi(strings.TrimSpace(string(text)))
		}
		return err
	})
	return pid
}

// Touch creates an empty file, which is how tests give the test server its cues.
func Touch(t testing.TB, file string) {
	t.Helper()
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
}
