package ebb_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func TestASecretsUseIsCheckedWithoutRepeatingWhatMayBeItsValue(t *testing.T) {
	const name = "projects/p/secrets/s"
	type uses = ebb.SecretUses
	token := map[string]ebb.Name{"TOKEN": name}
	for _, c := range []struct {
		says, uri string
		container ebb.Container
	}{
		{"", "hf://o/r", ebb.Container{
			Args: []string{"$TOKEN", "$$(TOKEN)"}, Secrets: &uses{Env: token, Files: map[string]ebb.Name{".netrc": name}, ImagePull: name, Download: name},
			Artifact: &ebb.ArtifactOptions{PoolURIs: map[string]string{"nfs": "file:///m"}},
		}},
		{"ebb_secret.NAME.id", "", ebb.Container{Secrets: &uses{Env: map[string]ebb.Name{"TOKEN": "sesame"}}}},
		{"ebb_secret.NAME.id", "", ebb.Container{Secrets: &uses{Files: map[string]ebb.Name{"key": "sesame"}}}},
		{"ebb_secret.NAME.id", "", ebb.Container{Secrets: &uses{ImagePull: "user:sesame"}}},
		{"is set by Ebb", "", ebb.Container{Secrets: &uses{Env: map[string]ebb.Name{"EBB_SECRETS_DIR": name}}}},
		{"in container.env too", "", ebb.Container{Env: ebb.Env{{Name: "TOKEN"}}, Secrets: &uses{Env: token}}},
		{"others can read it", "", ebb.Container{Args: []string{"--key=$(TOKEN)"}, Secrets: &uses{Env: token}}},
		{"others can read it", "", ebb.Container{Env: ebb.Env{{Name: "URL", Value: "$(TOKEN)"}}, Secrets: &uses{Env: token}}},
		{"is not a file name", "", ebb.Container{Secrets: &uses{Files: map[string]ebb.Name{"../job.json": name}}}},
		{"is not a file name", "", ebb.Container{Secrets: &uses{Files: map[string]ebb.Name{"..": name}}}},
		{"needs an artifact_uri", "file:///m", ebb.Container{Secrets: &uses{Download: name}}},
		{"pass_through", "gs://models", ebb.Container{Secrets: &uses{Download: name}, Artifact: &ebb.ArtifactOptions{PassThrough: true}}},
		{"from hf:// and s3://", "hf://o/r", ebb.Container{
			Secrets: &uses{Download: name}, Artifact: &ebb.ArtifactOptions{PoolURIs: map[string]string{"aws": "s3://models"}},
		}},
	} {
		c.container.Image = "server"
		err := ebb.Model{Runtime: ebb.Runtime{Container: c.container, ArtifactURI: c.uri}}.Validate().Err()
		if text := fmt.Sprint(err); (err == nil) != (c.says == "") || !strings.Contains(text, c.says) || strings.Contains(text, "sesame") {
			t.Errorf("%+v gave %v, want %q", c.container.Secrets, err, c.says)
		}
	}
}

func TestFormattingNeverShowsAValue(t *testing.T) {
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x"} {
		text := fmt.Sprintf(verb+verb, ebb.Secret{Value: "sesame"}, ebb.SecretValues{"s": "sesame"})
		if strings.Count(text, ebb.Redacted) != 2 || strings.Contains(text, "sesame") {
			t.Errorf("%s gave %s", verb, text)
		}
	}
}
