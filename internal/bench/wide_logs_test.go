package bench

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// tryLogs reads the log of a replica that has written megabytes already.
func tryLogs(t trial) {
	const mark = "POST /predict"
	s, n, written := t.serve(), 1000*t.scale, 0
	endpoint := s.c.Endpoint("chat")
	name := s.c.MustDeploy(endpoint, ebb.DeployedModel{Settings: ebb.Settings{Model: s.c.Model("chat", "-flood", "5").VersionName}})
	say := func(lines int) {
		text := make([]string, lines)
		for i := range text {
			written++
			text[i] = fmt.Sprintf("INFO request=%d tokens=%d took=%dms %s", written, written*31%4096, written*17%900, mark)
		}
		s.call(http.MethodPost, "/v1/"+string(endpoint)+":predict", fmt.Sprintf(`{"instances": [], "parameters": {"log": %q}}`, strings.Join(text, "\n")))
	}
	query := client.LogQuery{Cursor: rigtest.Must(s.c.FollowLogs(t.Context(), name, client.LogQuery{}))(t).Cursor}

	s.once("Follow 1,000 log lines, 100 at a time", viaDashboard, func() {
		for written < n {
			say(100)
			// A line that was read while it was being written comes in two parts.
			for text := ""; strings.Count(text, mark) < 100; {
				batch := rigtest.Must(s.c.FollowLogs(t.Context(), name, query))(t)
				for _, news := range batch.Items {
					text += strings.Join(news.Lines, "")
				}
				query.Cursor = batch.Cursor
			}
		}
	})
	const job = "Tail 1,000 log lines"
	found := func(text string) { t.expect("lines", strings.Count(text, mark), n) }
	s.repeated(job, viaAPI, func() { found(s.get(fmt.Sprintf("/ebb/v1/%s/logs?lines=%d", name, n))) })
	s.repeated(job, viaCLI, func() { found(s.c.Command("logs", "chat", "-n", strconv.Itoa(n))) })
}
