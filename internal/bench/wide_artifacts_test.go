package bench

import (
	"fmt"
	"math/rand/v2"

	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact/artifacttest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// tryArtifacts times deploys whose model comes from a Cloud Storage bucket on loopback.
func tryArtifacts(t trial) {
	random := rand.NewChaCha8([32]byte{seed})
	noise := func(size int) string {
		data := make([]byte, size)
		_, _ = random.Read(data) // it never fails
		return string(data)
	}
	files := map[string]string{"big/weights": noise(t.scale * 50 << 20)}
	for i := range 200 * t.scale {
		files[fmt.Sprintf("many/%d/%d", i%16, i)] = noise(1 + i*7919%(32<<10))
	}
	bucket := artifacttest.Start(t, files)
	s := t.serve(bucket.Env()...)

	deploy := func(job, folder string, files int) {
		runtime := ebb.Runtime{Container: ebb.Container{Command: []string{rigtest.TestServer(t)}}, ArtifactURI: "gs://models/" + folder + "/"}
		model, endpoint := rigtest.Create(s.c.API, ebb.KindModel, folder, ebb.Model{Runtime: runtime}), s.c.Endpoint(folder)
		s.once(job, viaAPI, func() { s.c.MustDeploy(endpoint, ebb.DeployedModel{Settings: ebb.Settings{Model: model.VersionName}}) })
		if reads := len(bucket.Reads()); reads < files {
			t.Fatalf("%d reads of %d files", reads, files)
		}
	}
	deploy("Download a file of 50 MB", "big", 1)
	deploy("Download 200 files of 16 KB", "many", len(files)-1)
}
