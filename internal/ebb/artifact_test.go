package ebb

import (
	"reflect"
	"strings"
	"testing"
)

func withArtifact(uri string, options ArtifactOptions) Runtime {
	return Runtime{ArtifactURI: uri, Container: Container{Image: "i", Artifact: &options}}
}

func TestArtifactIsReadFromItsURI(t *testing.T) {
	for _, want := range []Artifact{
		{},
		{URI: "file:///a b/100%?#", Scheme: SchemeFile, Path: "/a b/100%?#"},
		{URI: "gs://models", Scheme: SchemeGCS, Store: "models"},
		{URI: "s3://models/chat/v 1/", Scheme: SchemeS3, Store: "models", Path: "chat/v 1/"},
		{URI: "hf://gpt2", Scheme: SchemeHuggingFace, Store: "gpt2", Revision: "main"},
		{URI: "hf://Qwen/Qwen2.5-0.5B@refs/pr/1", Scheme: SchemeHuggingFace, Store: "Qwen/Qwen2.5-0.5B", Revision: "refs/pr/1"},
	} {
		if got, err := (Runtime{ArtifactURI: want.URI}).ArtifactIn("local"); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestPoolMayHaveItsOwnSourceAndAnyURIPassesThrough(t *testing.T) {
	r := withArtifact("gs://models/chat", ArtifactOptions{PoolURIs: map[string]string{"home": "file:///nfs/chat"}})
	home, _ := r.ArtifactIn("home")
	cloud, _ := r.ArtifactIn("cloud")
	passed, err := withArtifact("az://models/chat", ArtifactOptions{PassThrough: true}).ArtifactIn("home")
	if home.Path != "/nfs/chat" || home.Downloaded() || !cloud.Downloaded() || err != nil || passed.Downloaded() || passed.URI != "az://models/chat" {
		t.Errorf("got %+v, %+v and %+v, %v", home, cloud, passed, err)
	}
}

func TestExcludesMatchAtAnyDepthUnlessTheyHoldASlash(t *testing.T) {
	a := Artifact{Exclude: []string{"*.bin", "original/", "onnx/*.data", "/README.md"}}
	for file, want := range map[string]bool{
		"a.bin": true, "deep/a.bin": true, "original/x/y": true, "onnx/m.data": true, "README.md": true,
		"a.bin.json": false, "originals/x": false, "deep/onnx/m.data": false, "deep/README.md": false,
	} {
		if a.Excludes(file) != want {
			t.Errorf("Excludes(%q) is not %v", file, want)
		}
	}
}

func TestBadArtifactOrContainerSettingsNameTheirField(t *testing.T) {
	const uri = "gs://models/chat"
	for says, r := range map[string]Runtime{
		"artifact_uri: \"https://x/y\" does not have the form": {ArtifactURI: "https://x/y"},
		"artifact_uri: \"hf://a/../b\" does not have the form": {ArtifactURI: "hf://a/../b"},
		"artifact_uri: must not hold a password":               {ArtifactURI: "s3://key:secret@models/chat"},
		"artifact_uri: is required":                            withArtifact("", ArtifactOptions{PassThrough: true}),
		"artifact.pool_uris: \"file://x\"":                     withArtifact(uri, ArtifactOptions{PoolURIs: map[string]string{"home": "file://x"}}),
		"artifact.pool_uris: the URI for pool":                 withArtifact(uri, ArtifactOptions{PoolURIs: map[string]string{"home": ""}}),
		"artifact.exclude[1]":                                  withArtifact(uri, ArtifactOptions{Exclude: []string{"a", "["}}),
		"artifact.exclude: cannot be set":                      withArtifact(uri, ArtifactOptions{Exclude: []string{"a"}, PassThrough: true}),
		"container.port: must be":                              {Container: Container{Image: "i", Port: 65536}},
		"container.port: needs image":                          {Container: Container{Port: 80}},
		"container.shared_memory_size_mb: needs image":         {Container: Container{SharedMemorySizeMB: 1}},
		"container.image: ":                                    {Container: Container{Image: "https://example.com/a b"}},
		"NVIDIA_VISIBLE_DEVICES is set by Ebb":                 {Container: Container{Env: Env{{"NVIDIA_VISIBLE_DEVICES", "all"}}}},
	} {
		if err := (Model{Runtime: r}).Validate().Err(); err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestSpelledOutContainerDefaultsAddNoVersion(t *testing.T) {
	plain := Runtime{Container: Container{Image: "i"}}
	if !plain.Equal(Runtime{Container: Container{Image: "i", Port: DefaultPort, Artifact: &ArtifactOptions{Exclude: []string{}}}}) {
		t.Error("the defaults differ from nothing")
	}
	if plain.Equal(Runtime{Container: Container{Image: "i", Port: 8000}}) {
		t.Error("another port is the same")
	}
}
