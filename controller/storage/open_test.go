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
	"os"
	"path/filepath"
	"strings"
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

// onLoopback sends S3's client, and any search for credentials, to a server that it knows by name and not by address.
func onLoopback(t *testing.T, handler http.HandlerFunc) (host string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	host = strings.Replace(server.Listener.Addr().String(), "127.0.0.1", "localhost", 1)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL_S3": "http://" + host, "AWS_EC2_METADATA_SERVICE_ENDPOINT": server.URL, "GCE_METADATA_HOST": host,
		"AWS_REGION": "", "AWS_DEFAULT_REGION": "", "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_PROFILE": "",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "STORAGE_EMULATOR_HOST": "", virtualHostsVariable: "",
	} {
		t.Setenv(name, value)
	}
	return host
}

func TestAnotherS3ServerNeedsNoRegionAndNoHostNameForEachBucket(t *testing.T) {
	host := onLoopback(t, http.NotFound)
	for setting, want := range map[string]string{"": "http://" + host + "/models/w?", "true": "http://models." + host + "/w?"} {
		t.Setenv(virtualHostsVariable, setting)
		for _, key := range []ebb.Credential{{}, {Secret: "key", Value: "ID:password"}} {
			b, err := OpenBucket(t.Context(), "s3://models", key)
			if err != nil {
				t.Fatal(err)
			}
			// Signing shows the address without a call to it.
			if got, err := b.SignedURL(t.Context(), "w", nil); !strings.HasPrefix(got, want) {
				t.Errorf("got %q, %v; want %s", got, err, want)
			}
			b.Close()
		}
	}
}

func TestRevokedS3KeyIsNotTriedAgain(t *testing.T) {
	onLoopback(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "<Error><Code>InvalidAccessKeyId</Code></Error>", http.StatusForbidden)
	})
	var s Storage
	defer s.Close()
	_, reading := s.Open(t.Context(), "s3://data/in")
	for _, err := range []error{reading, s.CheckWritable(t.Context(), "s3://data/out")} {
		if ebb.CodeOf(err) != ebb.FailedPrecondition || !strings.Contains(err.Error(), "InvalidAccessKeyId") {
			t.Errorf("got %v", err)
		}
	}
}

func TestMissingGoogleCredentialsAreNamedAndLookedForAgain(t *testing.T) {
	onLoopback(t, http.NotFound)
	file := filepath.Join(t.TempDir(), "key.json")
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file) // which ends the search there
	_, err := OpenBucket(t.Context(), "gs://models", ebb.Credential{})
	if ebb.CodeOf(err) != ebb.FailedPrecondition || !strings.Contains(err.Error(), "Set GOOGLE_APPLICATION_CREDENTIALS") {
		t.Errorf("got %v", err)
	}
	if err := os.WriteFile(file, []byte(`{"type": "authorized_user", "refresh_token": "t"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	b, err := OpenBucket(t.Context(), "gs://models", ebb.Credential{})
	if err != nil {
		t.Fatal(err)
	}
	b.Close()
}
