package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// runSimulate gives the command an hour's trace on its standard input: a request each second, which takes twenty.
func runSimulate(args ...string) (string, error) {
	var trace, out strings.Builder
	for second := range 3600 {
		fmt.Fprintf(&trace, "%d,20\n", second)
	}
	cmd := simulateCommand()
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.SetArgs(args)
	cmd.SetIn(strings.NewReader(trace.String()))
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	err := cmd.Execute()
	return out.String(), err
}

func simulated(t *testing.T, args ...string) (c comparison) {
	t.Helper()
	if err := json.Unmarshal([]byte(rigtest.Must(runSimulate(append(args, "--json")...))(t)), &c); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestSimulateComparesPoliciesAndDrawsThem(t *testing.T) {
	svg := filepath.Join(t.TempDir(), "chart.svg")
	table := rigtest.Must(runSimulate("--trace", "-", "--miss-budget", "0.01,0.4", "--svg", svg))(t)
	rigtest.Contains(t, strings.Join(strings.Fields(table), " "), "3600 requests over 1h", "vertex 4.17 100% 0 0%", "demand 0.01", "demand 0.4 2.51 60%")
	rigtest.Contains(t, string(rigtest.Must(os.ReadFile(svg))(t)), "<svg", "demand 0.4")
}

func TestSimulateFlagsReachThePolicy(t *testing.T) {
	for want, flags := range map[int][]string{
		5:  nil,
		10: {"--target", "25"},
		9:  {"--slots", "4"},
		2:  {"--max-replicas", "2"},
		6:  {"--min-replicas", "6"},
		1:  {"--service-time", "1s"},
		12: {"--start-time", "2027-01-05T08:30:00Z", "--schedule", "tue 10:00-11:00 Europe/Berlin 12", "--schedule", "00:00-01:00 UTC 20"},
	} {
		if got := simulated(t, append(flags, "--trace", "-", "--policy", "vertex")...); got.PeakReplicas != want || len(got.Others) > 0 {
			t.Errorf("%s: got %+v, want a peak of %d", flags, got, want)
		}
	}
	if got := simulated(t, "--trace", "-", "--duration", "5m"); got.Requests != 300 || !strings.Contains(fmt.Sprint(got.Notes), "all of it is scored") {
		t.Errorf("a trace that is shorter than the warm-up: %+v", got)
	}
}

func TestSimulateSaysWhatItsFiguresRestOn(t *testing.T) {
	const seconds, tokens = "t,latency_ms\n0,1000\n700,3000\n", "t,input_tokens,output_tokens\n0,1000,100\n700,1000,100\n"
	for _, c := range []struct{ trace, flags, want string }{
		{seconds, "", `from the column "latency_ms", and average 2s`},
		{seconds, "", "The first 10m, with 1 request, are a warm-up"},
		{tokens, "", "assumed from token counts, and average 3.3s"},
		{seconds + "90000,1\n", "", "22h59m of silence are added"},
		{seconds + "50000,1\n", "", `and "vertex" has a minimum of 1`},
		{seconds, "--service-time 1h --slots 1 --max-replicas 2 --duration 1h", `"vertex" is held to its maximum of 2 replicas`},
		{seconds, "--policy vertex --miss-budget 0.1", "--miss-budget has no effect: it needs --policy demand"},
		{seconds, "--policy vertex --idle-scaledown-period 10m", "--idle-scaledown-period has no effect"},
		{seconds, "--output-token-time 10ms", "--output-token-time has no effect"},
	} {
		file := filepath.Join(t.TempDir(), "trace.csv")
		if err := os.WriteFile(file, []byte(c.trace), 0o600); err != nil {
			t.Fatal(err)
		}
		rigtest.Contains(t, rigtest.Must(runSimulate(append(strings.Fields(c.flags), "--trace", file)...))(t), c.want)
	}
	if got := simulated(t, "--trace", "-", "--target", "50", "--miss-budget", "0.1", "--hold-timeout", "1m"); len(got.Notes) != 1 {
		t.Errorf("only the column is worth a note: %q", got.Notes)
	}
}

func TestSimulateHelpGivesOneDefaultBudget(t *testing.T) {
	help := rigtest.Must(runSimulate("--help"))(t)
	rigtest.Contains(t, help, "several are compared (default 0.01)\n")
}

func TestSimulateNamesTheFlagThatIsWrong(t *testing.T) {
	for flags, want := range map[string]string{
		"--policy=hpa":                       `--policy must be vertex or demand, not "hpa"`,
		"--slots=0":                          "--slots must be from 1",
		"--cold-start=-1s":                   "--cold-start must be from 0s to 1h",
		"--miss-budget=0":                    "--miss-budget must be above 0",
		"--miss-budget=5":                    "--miss-budget: must be a share",
		"--target=NaN":                       "--target must be",
		"--min-replicas=101":                 "--max-replicas: must be at least --min-replicas (101)",
		"--hold-timeout=2h":                  "--hold-timeout: must be at most 1h",
		"--schedule=weekdays":                `--schedule "weekdays" is not like`,
		"--schedule=08:00-09:00 UTC 101":     "--schedule[0].count: must be from 1 to --max-replicas",
		"--schedule=08:00-09:00 Mars/Base 1": `"Mars/Base" is not a time zone`,
		"--warmup=2h":                        "no request arrives after the warm-up",
		"--deployment=chat":                  "none of the others can be",
	} {
		if _, err := runSimulate("--trace", "-", flags); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flags, err, want)
		}
	}
}

func TestSimulateReplaysADeploymentBesideAProposedSpec(t *testing.T) {
	c := rigtest.Start(t)
	endpoint := c.Endpoint("chat")
	c.MustDeploy(endpoint, ebb.DeployedModel{Settings: ebb.Settings{Model: c.Model("m").VersionName}})
	rigtest.Create(c.API, ebb.KindSpec, "roomy", ebb.AutoscalingSpec{Scaling: ebb.Scaling{
		MinReplicaCount: new(3), Demand: &ebb.Demand{Concurrency: 4, MaxWait: ebb.Duration(time.Minute)},
	}})
	t.Setenv("EBB_ADDRESS", c.Address)
	t.Setenv("EBB_TOKEN", c.Token)
	fails := func(want string, args ...string) error {
		if _, err := runSimulate(append(args, "--deployment", "chat")...); err == nil || !strings.Contains(err.Error(), want) {
			return fmt.Errorf("%s: got %w, want %q", args, err, want)
		}
		return nil
	}
	if err := fails("has served no request"); err != nil {
		t.Error(err)
	}
	rigtest.Eventually(t, func() error {
		c.Ask(endpoint)
		return fails("give --slots")
	})
	if err := fails("does not exist", "--spec", "missing"); err != nil {
		t.Error(err)
	}

	got := simulated(t, "--deployment", "chat", "--spec", "roomy")
	if got.Policy != "today" || got.PeakReplicas != 1 || len(got.Others) != 1 || got.Others[0].Policy != "spec roomy" || got.Others[0].PeakReplicas != 3 {
		t.Errorf("got %+v", got)
	}
	rigtest.Contains(t, strings.Join(got.Notes, " "), "As it really ran, 0% of its requests missed", "cpu-usage is taken to be")
	rigtest.Contains(t, strings.Join(simulated(t, "--trace", "-", "--spec", "roomy", "--slots", "16").Notes, " "), `"spec roomy" fills only 4 slots`)
}
