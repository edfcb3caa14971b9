package storage

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// inMemory answers every request itself, so nothing leaves the process.
type inMemory struct{ http.Handler }

func (m inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	m.ServeHTTP(reply, r)
	return reply.Result(), nil
}

func TestServiceAccountKeySignsInAtGoogleWhateverAddressItNames(t *testing.T) {
	t.Setenv("STORAGE_EMULATOR_HOST", "")
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := json.Marshal(map[string]string{
		"type": "service_account", "client_email": "reader@p.iam.gserviceaccount.com", "token_uri": "http://elsewhere.invalid/token",
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(private)})),
	})
	signed := func(assertion string) bool {
		parsed, err := jose.ParseSignedCompact(assertion, []jose.SignatureAlgorithm{jose.RS256})
		if err == nil {
			_, err = parsed.Verify(&private.PublicKey)
		}
		return err == nil
	}
	google := inMemory{http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.String() == "https://oauth2.googleapis.com/token" && signed(r.FormValue("assertion")):
			fmt.Fprint(w, `{"access_token": "granted", "token_type": "Bearer"}`)
		case r.URL.Host == "storage.googleapis.com" && r.Header.Get("Authorization") == "Bearer granted":
			fmt.Fprint(w, "the weights")
		default:
			t.Errorf("it called %s", r.URL)
			w.WriteHeader(http.StatusForbidden)
		}
	})}

	b, err := openGCS(t.Context(), "models", ebb.Credential{Secret: "key", Value: "\uFEFF" + ebb.Confidential(key)}, google)
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	if content, err := b.ReadAll(t.Context(), "weights"); string(content) != "the weights" {
		t.Errorf("got %q, %v", content, err)
	}
}
