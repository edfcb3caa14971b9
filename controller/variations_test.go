package controller_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebb-serving/terraform-provider-ebb/controller"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestASlashAfterTheAddressAndPaddingAroundTheTokenChangeNothing(t *testing.T) {
	t.Parallel()
	api := run(t)
	endpoint := string(api.Endpoint("e"))
	for line, want := range map[string]int{
		"GET /ebb/v1/" + endpoint: http.StatusOK, "GET /v1/" + endpoint: http.StatusOK, "POST /v1/" + endpoint + ":predict": http.StatusBadRequest,
	} {
		method, path, _ := strings.Cut(line, " ")
		req := rigtest.Must(http.NewRequestWithContext(t.Context(), method, api.Address+"/"+path, nil))(t)
		req.Header.Set("Authorization", "bearer  \uFEFF"+api.Token+" ")
		resp, err := http.DefaultTransport.RoundTrip(req) // which follows no redirect
		if err != nil {
			t.Fatal(err)
		}
		if resp.Body.Close(); resp.StatusCode != want {
			t.Errorf("%s gave %s", line, resp.Status)
		}
	}
}

func TestAPredictionMayStartWithAByteOrderMark(t *testing.T) {
	t.Parallel()
	api := run(t)
	endpoint := api.Endpoint("e")
	api.MustDeploy(endpoint, deployment(api.Model("m"), 1, 1))
	rigtest.Contains(t, rigtest.Must(api.Predict(endpoint, "\uFEFF"+`{"instances": [7]}`+"\r\n"))(t).Body, `"predictions":[7]`)
}

func TestACertificateIsReadAsAnEditorSavesIt(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	save := func(kind string, content []byte) string {
		path, text := filepath.Join(t.TempDir(), "file.pem"), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}))
		rigtest.Must(0, os.WriteFile(path, []byte("\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n")), 0o600))(t)
		return path
	}
	cfg := config(t)
	cfg.TLSCert = save("CERTIFICATE", server.Certificate().Raw)
	cfg.TLSKey = save("PRIVATE KEY", rigtest.Must(x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey))(t))
	cfg.Listen = server.Listener.Addr().String() // so that it stops at the step after loading them
	rigtest.Contains(t, fmt.Sprint(controller.Run(t.Context(), cfg)), "address already in use")

	cfg.TLSKey = "/dev/zero"
	rigtest.Contains(t, fmt.Sprint(controller.Run(t.Context(), cfg)), "/dev/zero is too large")
}
