//go:build release

package releasetest

import (
	"debug/buildinfo"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const (
	version  = "1.2.3"
	platform = runtime.GOOS + "_" + runtime.GOARCH
	prefix   = "terraform-provider-ebb_" + version + "_"
	zip      = prefix + platform + ".zip"
	unpacked = "ebb_" + version + "_" + platform
)

func TestMakeInstallFromACloneServesAPrediction(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.clone()
	u.sh("make -C ebb install")
	u.serveQuickstart("go/bin/ebb", "ebb/examples/quickstart")
}

// release is a dist folder and the key that signed it.
type release struct{ dist, keyID, publicKey string }

func makeDist(t *testing.T) release {
	u := newUser(t)
	u.clone()
	t.Cleanup(func() { u.sh("gpgconf --kill gpg-agent") }) // the one of this home folder
	u.sh("gpg --batch --passphrase '' --quick-generate-key 'Release test' rsa2048 sign")
	fingerprint := u.sh("gpg --list-keys --with-colons 2>/dev/null | awk -F: '$1 == \"fpr\" { print $10 }'")
	u.sh("gpg --armor --output key.asc --export")
	u.sh("GPG_FINGERPRINT=" + fingerprint + " make -C ebb dist VERSION=" + version + " PLATFORM=" + platform)

	want := []string{unpacked + ".tar.gz", unpacked + ".tar.gz.sig", prefix + "SHA256SUMS", prefix + "SHA256SUMS.sig", zip, prefix + "manifest.json"}
	if diff := cmp.Diff(want, strings.Fields(u.sh("LC_ALL=C ls ebb/dist"))); diff != "" {
		t.Fatal(diff)
	}
	if checked := u.sh("cd ebb/dist && sha256sum -c *SUMS"); checked != zip+": OK "+prefix+"manifest.json: OK" {
		t.Errorf("the checksums must cover the zip, the manifest and nothing else: %s", checked)
	}
	u.sh(`for signature in ebb/dist/*.sig; do gpg --verify "$signature"; done`)
	return release{filepath.Join(u.home, "ebb/dist"), fingerprint[len(fingerprint)-16:], string(rigtest.Must(os.ReadFile(filepath.Join(u.home, "key.asc")))(t))}
}

// download returns a user who has the release files and has unpacked ebb.
func (r release) download(t *testing.T) *user {
	u := newUser(t)
	u.env = append(u.env, "DIST="+r.dist)
	u.sh(`cp "$DIST"/* . && tar xzf ebb_*.tar.gz`)
	return u
}

func (u *user) builtWith(program, setting string) {
	u.t.Helper()
	path := rigtest.Must(filepath.Glob(filepath.Join(u.home, program)))(u.t)
	if len(path) != 1 {
		u.t.Fatalf("%s matches %v", program, path)
	}
	rigtest.Contains(u.t, rigtest.Must(buildinfo.ReadFile(path[0]))(u.t).String(), setting)
}

func TestReleaseFilesServeAPrediction(t *testing.T) {
	t.Parallel()
	const ebb, quickstart = unpacked + "/bin/ebb", unpacked + "/examples/quickstart"
	const copyZipUnder = `for host in registry.terraform.io registry.opentofu.org; do
		mkdir -p %[1]s/$host/ebb-serving/ebb && cp terraform-provider-ebb_*.zip %[1]s/$host/ebb-serving/ebb; done`
	r := makeDist(t)

	t.Run("from the home folder", func(t *testing.T) {
		u := r.download(t)
		rigtest.Contains(t, u.sh(ebb+" --version"), version)
		if runtime.GOOS == "linux" {
			u.builtWith(ebb, "github.com/NVIDIA/go-nvml")
		}
		u.sh(fmt.Sprintf(copyZipUnder, "~/.terraform.d/plugins"))
		u.serveQuickstart(ebb, quickstart)
	})

	t.Run("bundled with the configuration", func(t *testing.T) {
		u := r.download(t)
		u.sh(fmt.Sprintf(copyZipUnder, quickstart+"/terraform.d/plugins"))
		u.serveQuickstart(ebb, quickstart)
		u.sh(`cd ` + quickstart + ` && "$TF" init`)
		u.builtWith(quickstart+"/.terraform/providers/*/ebb-serving/ebb/*/*/terraform-provider-ebb_v"+version, "CGO_ENABLED=0")
	})

	t.Run("from a private registry", func(t *testing.T) {
		u, registry := r.download(t), r.serve(t)
		certificate := filepath.Join(u.home, "registry.pem")
		rigtest.Must(t, os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: registry.Certificate().Raw}), 0o600))(t)
		u.env = append(u.env, "SSL_CERT_FILE="+certificate)
		u.sh(fmt.Sprintf(`sed -i 's|"ebb-serving/ebb"|"%s/ebb-serving/ebb"|' %s/main.tf`, registry.Listener.Addr(), quickstart))
		rigtest.Contains(t, u.sh(`cd `+quickstart+` && `+tool(t, "terraform-only")+` init`), "self-signed, key ID "+r.keyID)
		u.serveQuickstart(ebb, quickstart)
	})
}

// serve speaks the provider registry protocol, so that the real CLIs check the checksums and their signature.
func (r release) serve(t *testing.T) *httptest.Server {
	sum := strings.Fields(string(rigtest.Must(os.ReadFile(filepath.Join(r.dist, prefix+"SHA256SUMS")))(t)))[0]
	mux := http.NewServeMux()
	mux.Handle("/files/", http.StripPrefix("/files", http.FileServer(http.Dir(r.dist))))
	for path, body := range map[string]string{
		"/.well-known/terraform.json": `{"providers.v1": "/v1/"}`,
		"/v1/ebb-serving/ebb/versions": fmt.Sprintf(`{"versions": [{"version": %q, "protocols": ["6.0"], "platforms": [{"os": %q, "arch": %q}]}]}`,
			version, runtime.GOOS, runtime.GOARCH),
		"/v1/ebb-serving/ebb/" + version + "/download/": fmt.Sprintf(`{"protocols": ["6.0"], "os": %q, "arch": %q, "filename": %q, "shasum": %q,
			"download_url": "/files/%[3]s", "shasums_url": "/files/%[5]s", "shasums_signature_url": "/files/%[5]s.sig",
			"signing_keys": {"gpg_public_keys": [{"key_id": %q, "ascii_armor": %q}]}}`,
			runtime.GOOS, runtime.GOARCH, zip, sum, prefix+"SHA256SUMS", r.keyID, r.publicKey),
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write([]byte(body))
		})
	}
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)
	return server
}

// Building them all takes too long for every change, so the suite builds one and reads the rest.
func TestConfigurationListsEveryPlatform(t *testing.T) {
	config := string(rigtest.Must(os.ReadFile(filepath.Join(rigtest.Root(), ".goreleaser.yml")))(t))
	provider, ebb, _ := strings.Cut(config, "id: ebb")
	rigtest.Contains(t, provider, "linux_amd64", "linux_arm64", "darwin_amd64", "darwin_arm64", "windows_amd64")
	rigtest.Contains(t, ebb, "linux_amd64", "linux_arm64", "darwin_arm64")
}

func TestMakeDistRefusesWhatNoRegistryWouldTake(t *testing.T) {
	u := newUser(t)
	u.clone()
	for setting, advice := range map[string]string{"VERSION=v1.2.3": "without a v", "PLATFORM=linux": "give linux_amd64"} {
		if output, err := u.try("make -C ebb dist " + setting); err == nil || !strings.Contains(output, advice) {
			t.Errorf("with %s: %v: %s", setting, err, output)
		}
	}
}
