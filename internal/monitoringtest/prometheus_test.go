//go:build monitoring

package monitoringtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func tool(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	find := exec.CommandContext(t.Context(), filepath.Join(rigtest.Root(), "internal/tools/get.sh"), name)
	find.Stderr = t.Output()
	return exec.CommandContext(t.Context(), strings.TrimSpace(string(rigtest.Must(find.Output())(t))), args...)
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := tool(t, "promtool", args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", args, err, output)
	}
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	promtool(t, "", "test", "rules", filepath.Join(examples, "alerts_test.yml"))
	tests := read(t, examples, "alerts_test.yml")
	for line := range strings.Lines(read(t, examples, "alerts.yml")) {
		if _, alert, found := strings.Cut(line, "- alert: "); found {
			rigtest.Contains(t, tests, "- alertname: "+alert)
		}
	}
}

func TestPrometheusScrapesTheControllerAndAnswersTheDashboard(t *testing.T) {
	in, dir, address := start(t), t.TempDir(), rigtest.FreeAddress(t)
	promtool(t, in.metrics(), "check", "metrics")

	config := strings.NewReplacer("127.0.0.1:8470", strings.TrimPrefix(in.Address, "http://"), "15s", "500ms").Replace(read(t, examples, "prometheus.yml"))
	for name, text := range map[string]string{"prometheus.yml": config, "alerts.yml": read(t, examples, "alerts.yml"), "ebb-token": in.Token + "\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	promtool(t, "", "check", "config", filepath.Join(dir, "prometheus.yml"))
	server := tool(t, "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+address, "--log.level=warn")
	if server.Dir, server.Stderr = dir, t.Output(); server.Start() != nil {
		t.Fatal("Prometheus did not start")
	}
	t.Cleanup(func() { _ = server.Wait() }) // the end of the test kills it

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(read(t, examples, "grafana.json")), &dashboard); err != nil {
		t.Fatal(err)
	}
	// The flex-start deployment has less than an hour left, and nothing else is wrong.
	queries := []string{fmt.Sprintf(`ALERTS{alertname="EbbNearExpiry",deployment=%q} and on () count(ALERTS) == 1`, in.flex)}
	variables := strings.NewReplacer("$deployment", ".+", "$project", "default", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	if len(queries) < len(dashboard.Panels) {
		t.Fatalf("only %d queries were found", len(queries))
	}
	rigtest.Eventually(t, func() error {
		in.use() // a rate needs a counter that moves
		for _, query := range queries {
			if err := hasData(address, query); err != nil {
				return fmt.Errorf("%s: %w", query, err)
			}
		}
		return nil
	})
}

func hasData(address, query string) error {
	reply, err := http.PostForm("http://"+address+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []json.RawMessage }
	}
	if err := json.NewDecoder(reply.Body).Decode(&answer); err != nil {
		return err
	}
	if results := answer.Data.Result; len(results) == 0 || strings.Contains(string(results[0]), "NaN") {
		return fmt.Errorf("no data: %s %s", results, answer.Error)
	}
	return nil
}
