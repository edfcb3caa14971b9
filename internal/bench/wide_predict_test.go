package bench

import (
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"strings"

	pb "cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// tryPredict sends rows of 32 numbers to a model that echoes them, one request after another.
func tryPredict(t trial) {
	s := t.serve()
	endpoint := s.c.Endpoint("echo")
	s.c.MustDeploy(endpoint, ebb.DeployedModel{Settings: ebb.Settings{Model: s.c.Model("echo").VersionName}})
	ctx, conn := s.dial()

	try := func(timed func(job, via string, do func()), job string, requests, rows int) (body string) {
		body, request := featureRows(t, rows), new(pb.PredictRequest)
		if err := protojson.Unmarshal([]byte(body), request); err != nil {
			t.Fatal(err)
		}
		request.Endpoint = string(endpoint)
		timed(job, viaREST, func() {
			for range requests {
				t.expect("predictions", strings.Count(s.call(http.MethodPost, "/v1/"+string(endpoint)+":predict", body), "],["), rows-1)
			}
		})
		timed(job, viaGRPC, func() {
			for range requests {
				t.expect("predictions", len(rigtest.Must(pb.NewPredictionServiceClient(conn).Predict(ctx, request))(t).Predictions), rows)
			}
		})
		return body
	}
	try(s.once, "Predict 500 times", 500*t.scale, 1)
	const job = "Predict 500 rows at once"
	file := write(t.B, "body.json", try(s.repeated, job, 1, 500*t.scale))
	s.repeated(job, viaCLI, func() { rigtest.Contains(t, s.c.Command("predict", "echo", "@"+file), "predictions") })
}

func featureRows(t trial, n int) string {
	random, rows := rand.New(rand.NewPCG(seed, 0)), make([][32]float32, n)
	for i := range rows {
		for j := range rows[i] {
			rows[i][j] = float32(random.NormFloat64())
		}
	}
	return `{"instances": ` + string(rigtest.Must(json.Marshal(rows))(t)) + "}"
}
