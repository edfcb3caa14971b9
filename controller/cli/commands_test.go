package cli_test

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestExitCodesSayWhatWentWrong(t *testing.T) {
	s, sick := newShell(t), filepath.Join(t.TempDir(), "sick")
	rigtest.Contains(t, s.run(0, "status"), "Nothing is deployed")
	chat := s.deploy("chat", ebb.Settings{}, "-sick-cue", sick)
	s.run(0, "status", "--check")

	rigtest.Contains(t, s.run(2, "describe"), "See `ebb describe --help`")
	s.run(2, "status", "--wotch")
	s.run(2, "status", "--watch", "--check")
	s.run(2, "logs", "chat", "-n", "0")
	rigtest.Contains(t, s.run(3, "explain", "cha"), "Did you mean chat?")
	s.run(3, "wake", string(chat.Parent())+"/deployedModels/1")
	s.run(3, "describe", "chat", "--project", "other")
	s.run(3, "token", "--endpoint", "chat", "--project", "other")
	invoker := s.with("EBB_ADDRESS="+s.Address, "EBB_TOKEN="+s.run(0, "token", "--endpoint", "chat"))
	rigtest.Contains(t, invoker.run(0, "whoami"), "invoker of "+string(chat.Parent()))
	s.with("EBB_ADDRESS="+s.Address, "EBB_TOKEN=ebb_wrong").run(4, "status")
	rigtest.Contains(t, s.with("HOME="+t.TempDir()).run(4, "status"), "start `ebb serve`", "set EBB_ADDRESS and EBB_TOKEN")
	untrusted := httptest.NewTLSServer(nil)
	defer untrusted.Close()
	rigtest.Contains(t, s.with("EBB_ADDRESS="+untrusted.URL, "EBB_TOKEN=ebb_any").run(5, "status"), "SSL_CERT_FILE")
	rigtest.Contains(t, s.run(1, "serve", "--data-dir", t.TempDir(), "--listen", untrusted.Listener.Addr().String()), "Give --listen another address")

	s.MustDeploy(chat.Parent(), ebb.DeployedModel{Settings: ebb.Settings{Model: s.Model("next").VersionName}})
	rigtest.Contains(t, s.run(2, "logs", "chat"), "could mean 2 deployments", "chat/chat  (chat@1, serving, 100%", "chat/next  (next@1, serving, 0%")
	rigtest.Contains(t, s.run(0, "__complete", "describe", ""), "chat/chat\t", "chat/next\tnext, serving")

	rigtest.Must(s.Finish(s.Undeploy(t.Context(), ebb.Name(decode[struct{ Name string }](s, "explain", "next").Name))))(t)
	rigtest.Touch(t, sick)
	if err := syscall.Kill(s.Ask(chat.Parent()).PID, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	s.await([]string{"status"}, `1 down`, `! chat: 0 of 1 replicas ready`)
	s.run(6, "status", "--check")
	s.await([]string{"describe", "chat"}, `Last failure, .*\n  a replica crashed`, `  \| listening`, `loading the model`)

	s.Stop(os.Interrupt)
	rigtest.Contains(t, s.run(5, "status"), "Start `ebb serve`")
	s.run(6, "doctor")
}

func TestFollowedLogsHoldEachLineOnceAcrossReplicasAndARestart(t *testing.T) {
	s := newShell(t)
	chat := s.deploy("chat", ebb.Settings{})
	s.say(chat, "before")
	s.await([]string{"logs", "chat", "-n", "1"}, `^\w{12} before\n$`)

	logs := s.start("logs", "chat", "-f", "-n", "1")
	want := []string{"before"}
	say := func(lines ...string) {
		t.Helper()
		for _, line := range lines {
			s.say(chat, line)
		}
		want = append(want, lines...)
		logs.await(logs.stdout, fmt.Sprintf(`^(.*\n){%d}`, len(want)))
	}
	say()
	say(slices.Repeat([]string{"the same"}, 150)...)
	say("the same")

	if err := syscall.Kill(s.Ask(chat.Parent()).PID, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	logs.await(logs.stderr, `a replica crashed`, `replica \w+ is gone`)
	s.AwaitReplicas(chat, 1)
	want = append(want, "loading ", "listening")
	say("from the next replica")

	s.Stop(syscall.SIGTERM)
	s.Resume()
	s.AwaitReplicas(chat, 1)
	say("after the restart")

	rigtest.Must(s.Finish(s.Undeploy(t.Context(), chat)))(t)
	logs.await(logs.stderr, `undeployed`)
	if err := logs.Wait(); err != nil {
		t.Error(err)
	}
	var got []string
	for line := range strings.Lines(logs.await(logs.stdout)) {
		got = append(got, strings.TrimSuffix(line[len("123456789012 "):], "\n"))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func sleepy(idle time.Duration) ebb.Settings {
	period := ebb.Duration(idle)
	return ebb.Settings{Scaling: ebb.Scaling{MinReplicaCount: new(0), ScaleToZero: &ebb.ScaleToZero{MinScaleupPeriod: period, IdleScaledownPeriod: period}}}
}

func TestAWakeShowsItsStages(t *testing.T) {
	s, cue := newShell(t), filepath.Join(t.TempDir(), "load")
	rigtest.Touch(t, cue)
	chat := s.deploy("chat", sleepy(3*time.Second), "-start-cue", cue)
	s.AwaitReplicas(chat, 0)
	s.await([]string{"explain", "chat"}, `chat has 0 replicas, because there was no traffic for 3s`)
	rigtest.Contains(t, s.run(0, "logs", "chat"), "no replica runs")

	if err := os.Remove(cue); err != nil {
		t.Fatal(err)
	}
	wake := s.start("wake", "chat")
	wake.await(wake.stderr, `\[1/3\] got a host in .*\n(.*\n)?\[2/3\] fetched the image in .*\n\[3/3\] loading the model\n$`)
	rigtest.Contains(t, s.run(7, "wake", "chat", "--timeout", "1s"), "gave up after the --timeout of 1s")
	rigtest.Contains(t, s.run(0, "wake", "chat", "--no-wait"), "chat is waking")
	rigtest.Touch(t, cue)
	if err := wake.Wait(); err != nil {
		t.Fatal(err)
	}
	wake.await(wake.stderr, `\[3/3\] loaded the model in`)
	wake.await(wake.stdout, `^chat is awake, with 1 of 1 replica ready\.\n$`)
	s.await([]string{"explain", "chat"}, `0 → 1 +an operator called for it`)
}

func TestPredictWakesTheModelAndTakesABodyHoweverItIsGiven(t *testing.T) {
	s := newShell(t)
	chat := s.deploy("chat", sleepy(2*time.Second))
	s.AwaitReplicas(chat, 0)
	rigtest.Contains(t, s.run(0, "predict", "chat", "-i", "hello", "-i", `{"a": 1}`), `"predictions":["hello",{"a":1}]`)
	s.AwaitReplicas(chat, 0)
	rigtest.Contains(t, s.run(0, "predict", string(chat.Parent()), `{"instances": [1]}`), "The model is waking", `"predictions":[1]`)

	const body = "{\r\n\"instances\": [\"é\"]}\r\n"
	utf16 := rigtest.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(body))(t)
	for _, saved := range []string{body, "\uFEFF" + body, utf16} {
		file := filepath.Join(t.TempDir(), "request.json")
		if err := os.WriteFile(file, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		rigtest.Contains(t, s.run(0, "predict", "chat", "@"+file), `"predictions":["é"]`)
	}
	piped := s.command("predict", "chat", "--route", ":rawPredict")
	piped.Stdin = strings.NewReader(body)
	rigtest.Contains(t, string(rigtest.Must(piped.Output())(t)), `"predictions":["é"]`)

	caller := s.with("EBB_ADDRESS="+s.Address, "EBB_TOKEN="+s.WithRole(ebb.RoleInvoker, ebb.DefaultProject).Token)
	rigtest.Contains(t, caller.run(0, "predict", "chat", "-i", "2"), `"predictions":[2]`)
	caller.run(4, "logs", string(chat))

	rigtest.Contains(t, s.run(2, "predict", "chat", "hello"), "BODY is not JSON: invalid character 'h'")
	rigtest.Contains(t, s.run(2, "predict", "chat", "{}"), "has no list of instances")
	rigtest.Contains(t, s.run(3, "predict", "chat", "{}", "--route", "/embeddings"), "set openai_base")
	rigtest.Contains(t, s.run(1, "predict", "chat", "x", "--route", ":rawPredict", "--content-type", "text/plain"), "the model answered 400 Bad Request: invalid")
}

func TestAWatchThatIsPipedPrintsEachChange(t *testing.T) {
	s := newShell(t)
	watch := s.start("status", "--watch", "--interval", "100ms")
	watch.await(watch.stdout, `Nothing is deployed`)
	s.deploy("chat", ebb.Settings{})
	if text := watch.await(watch.stdout, `1 serving`); strings.Count(text, "Nothing is deployed") != 1 || strings.Contains(text, "\x1b") {
		t.Errorf("it printed %q", text)
	}
}
