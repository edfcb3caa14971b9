package batch_test

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

// fakeBucket is the bucket "data", in as much of the S3 and Cloud Storage protocols as the drivers use.
type fakeBucket struct {
	t *testing.T

	mu       sync.Mutex
	objects  map[string]string
	requests int
	// cutRead is the number of the download that breaks off halfway.
	reads, cutRead int
	// stored, if set, is called between storing an object and saying so.
	stored func(key string)
}

// start returns the environment that sends the drivers, and any search for credentials, to the fake.
func (f *fakeBucket) start() []string {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /data/{key...}", f.download)
	mux.HandleFunc("GET /data", f.listS3)
	mux.HandleFunc("PUT /data/{key...}", func(_ http.ResponseWriter, r *http.Request) { f.store(r.PathValue("key"), r.Body) })
	mux.HandleFunc("DELETE /data/{key...}", f.remove)
	mux.HandleFunc("GET /storage/v1/b/data/o", f.listGCS)
	mux.HandleFunc("POST /upload/storage/v1/b/data/o", f.uploadGCS)
	mux.HandleFunc("DELETE /storage/v1/b/data/o/{key}", f.remove)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		f.t.Errorf("unexpected request: %s %s", r.Method, r.URL)
		http.NotFound(w, r)
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.requests++
		mux.ServeHTTP(w, r)
	}))
	f.t.Cleanup(server.Close)
	host := server.Listener.Addr().String()
	return []string{
		"STORAGE_EMULATOR_HOST=" + host, "GCE_METADATA_HOST=" + host,
		"AWS_ENDPOINT_URL=" + server.URL, "AWS_ENDPOINT_URL_S3=" + server.URL, "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + server.URL,
		"AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_PROFILE=",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

func (f *fakeBucket) download(w http.ResponseWriter, r *http.Request) {
	content, found := f.objects[r.PathValue("key")]
	if !found {
		http.Error(w, "<Error><Code>NoSuchKey</Code></Error>", http.StatusNotFound)
		return
	}
	if f.reads++; f.reads == f.cutRead && r.Method == http.MethodGet {
		w.Header().Set("Content-Length", strconv.Itoa(len(content)))
		fmt.Fprint(w, content[:len(content)/2])
		return
	}
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
}

func (f *fakeBucket) store(key string, content io.Reader) {
	data, err := io.ReadAll(content)
	if err != nil {
		f.t.Error(err)
	}
	if f.objects[key] = string(data); f.stored != nil {
		f.stored(key)
	}
}

func (f *fakeBucket) remove(w http.ResponseWriter, r *http.Request) {
	delete(f.objects, r.PathValue("key"))
	w.WriteHeader(http.StatusNoContent)
}

func (f *fakeBucket) keys(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.objects)), func(key string) bool { return !strings.HasPrefix(key, prefix) })
}

func (f *fakeBucket) listS3(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, "<ListBucketResult>")
	for _, key := range f.keys(r.FormValue("prefix")) {
		fmt.Fprintf(w, "<Contents><Key>%s</Key><Size>1</Size><LastModified>2027-01-01T00:00:00Z</LastModified></Contents>", key)
	}
	fmt.Fprint(w, "</ListBucketResult>")
}

func (f *fakeBucket) listGCS(w http.ResponseWriter, r *http.Request) {
	var items []string
	for _, key := range f.keys(r.FormValue("prefix")) {
		items = append(items, fmt.Sprintf(`{"name": %q}`, key))
	}
	fmt.Fprintf(w, `{"items": [%s]}`, strings.Join(items, ","))
}

// uploadGCS takes a body of two parts, the object's description and its content, and answers with the first.
func (f *fakeBucket) uploadGCS(w http.ResponseWriter, r *http.Request) {
	_, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // without a boundary the next step fails
	parts := multipart.NewReader(r.Body, params["boundary"])
	var object struct {
		Name string `json:"name"`
	}
	part, err := parts.NextPart()
	if err == nil {
		err = json.NewDecoder(part).Decode(&object)
	}
	if err == nil {
		part, err = parts.NextPart()
	}
	if err != nil {
		f.t.Error(err)
		return
	}
	f.store(object.Name, part)
	sum := crc32.Checksum([]byte(f.objects[object.Name]), crc32.MakeTable(crc32.Castagnoli))
	fmt.Fprintf(w, `{"name": %q, "crc32c": %q}`, object.Name, base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, sum)))
}

func (f *fakeBucket) look(fn func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fn()
}

func TestBucketsAreReadAndWrittenThroughTheRealDrivers(t *testing.T) {
	t.Parallel()
	for _, bucket := range []ebb.URI{"gs://data", "s3://data"} {
		t.Run(string(bucket[:2]), func(t *testing.T) {
			t.Parallel()
			fake := &fakeBucket{t: t, cutRead: 3, objects: map[string]string{
				"in/": "", "in/part 1.jsonl": numbers(1000), "in/part 2.jsonl": "{oops\n", "in/deeper/3.jsonl": "0\n", "in/notes.txt": "0\n",
			}}
			c := rigtest.StartWithEnv(t, fake.start())
			model := c.Model("echo")
			dir := t.TempDir()
			await(t, c, submit(t, c, echoJob(model, ebb.FormatJSONL, write(t, dir+"/in", "1"), ebb.LocalDisk+ebb.URI(dir))), ebb.JobSucceeded)
			fake.look(func() { equal(t, fake.requests, 0) })

			job := submit(t, c, echoJob(model, ebb.FormatJSONL, bucket.Join("in/*.jsonl"), bucket.Join("out/")))
			_, folder := await(t, c, job, ebb.JobPartiallySucceeded).OutputDirectory.Split()
			fake.look(func() {
				equal(t, fake.keys("out"), []string{folder + "/errors_0001.jsonl", folder + "/predictions_0001.jsonl"})
				equal(t, fake.objects[folder+"/predictions_0001.jsonl"], strings.Join(echoed(1000), "\n")+"\n")
				rigtest.Contains(t, fake.objects[folder+"/errors_0001.jsonl"], string(bucket)+"/in/part 2.jsonl:1")
			})

			job = await(t, c, submit(t, c, echoJob(model, ebb.FormatJSONL, bucket.Join("absent"), bucket)), ebb.JobFailed)
			equal(t, job.Error.Code, ebb.NotFound)
		})
	}
}

func TestControllerKilledWhilePublishingWritesEachFileOnce(t *testing.T) {
	t.Parallel()
	uploaded, killed := make(chan string, 1), make(chan struct{})
	fake := &fakeBucket{t: t, objects: map[string]string{"in": numbers(100) + "{oops\n"}}
	fake.stored = func(key string) {
		if strings.HasSuffix(key, "errors_0001.jsonl") {
			fake.stored = nil
			uploaded <- key
			<-killed
		}
	}
	c := rigtest.StartWithEnv(t, fake.start())
	job := submit(t, c, echoJob(c.Model("echo"), ebb.FormatJSONL, "s3://data/in", "s3://data/out"))
	var errorsFile string
	select {
	case errorsFile = <-uploaded:
	case <-time.After(rigtest.Patience):
		t.Error("nothing was uploaded")
	}
	c.Stop(os.Kill)
	close(killed)
	c.Resume()

	_, folder := await(t, c, job, ebb.JobPartiallySucceeded).OutputDirectory.Split()
	fake.look(func() {
		equal(t, fake.keys("out"), []string{errorsFile, folder + "/predictions_0001.jsonl"})
		equal(t, fake.objects[folder+"/predictions_0001.jsonl"], strings.Join(echoed(100), "\n")+"\n")
		equal(t, strings.Count(fake.objects[errorsFile], "\n"), 1)
	})
}
