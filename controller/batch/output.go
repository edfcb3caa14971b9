package batch

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"google.golang.org/grpc/codes"

	"github.com/ebb-serving/terraform-provider-ebb/controller/storage"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// output writes a job's results, and keeps its counts.
type output struct {
	job                 *job
	predictions, errors *spool
	line                bytes.Buffer
	unsaved             bool
}

// spool is the local copy of an output file that is being filled.
type spool struct {
	name   string
	part   *ebb.Part
	file   *os.File
	writer *bufio.Writer // remembers a failed write, so that no checkpoint can follow one
}

var errSpoolLost = ebb.Errorf(ebb.Internal, "this controller lacks the job's last results")

// resumeOutput is openOutput for a job that can still predict. If another machine has its latest results, or a restore
// has made them wrong, it goes back to the last that were published.
func (j *job) resumeOutput(ctx context.Context) (*output, error) {
	out, err := j.openOutput()
	if !errors.Is(err, errSpoolLost) {
		return out, err
	}
	j.forgetUnpublished()
	if err := j.save(ctx); err != nil {
		return nil, err
	}
	return j.openOutput()
}

// forgetUnpublished counts as incomplete the rows that are in no output file yet.
func (j *job) forgetUnpublished() {
	was, back := j.spec.Stats, j.run.Published
	back.Incomplete = was.Successful + was.Failed + was.Incomplete - back.Successful - back.Failed
	j.Log.Warn("a batch job goes back to its last output files, as this controller lacks the results since", "rows", back.Incomplete-was.Incomplete)
	j.spec.Stats, j.spec.PartialFailures = back, j.spec.PartialFailures[:min(back.Failed, int64(len(j.spec.PartialFailures)))]
	j.run.Predictions, j.run.Errors = ebb.Part{Published: j.run.Predictions.Published}, ebb.Part{Published: j.run.Errors.Published}
}

func (j *job) openOutput() (*output, error) {
	if err := os.MkdirAll(j.dir, 0o700); err != nil {
		return nil, err
	}
	o := &output{job: j, predictions: &spool{name: "predictions", part: &j.run.Predictions}, errors: &spool{name: "errors", part: &j.run.Errors}}
	err := cmp.Or(o.predictions.open(j.dir), o.errors.open(j.dir), storage.SyncFolder(j.dir), storage.SyncFolder(j.Dir))
	if err != nil {
		o.close()
		return nil, err
	}
	return o, nil
}

func (s *spool) open(dir string) (err error) {
	if s.file, err = os.OpenFile(filepath.Join(dir, s.name+".jsonl"), os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600); err != nil {
		return err
	}
	s.writer = bufio.NewWriterSize(s.file, 64<<10)
	sum := crc32.NewIEEE()
	if n, err := io.Copy(sum, io.LimitReader(s.file, s.part.Bytes)); err != nil {
		return err
	} else if n < s.part.Bytes || sum.Sum32() != s.part.CRC32 {
		return errSpoolLost
	}
	return s.file.Truncate(s.part.Bytes)
}

func (o *output) close() {
	_, _ = o.predictions.file.Close(), o.errors.file.Close() // what matters was synced at a checkpoint
}

// add appends results, and publishes a file that has become full.
func (o *output) add(ctx context.Context, results []result) error {
	status := &o.job.spec.BatchStatus
	for _, r := range results {
		to := o.predictions
		if r.failure == nil {
			status.Stats.Successful++
		} else {
			to = o.errors
			status.Stats.Failed++
			if len(status.PartialFailures) < ebb.MaxPartialFailures {
				status.PartialFailures = append(status.PartialFailures, ebb.Errorf(r.failure.Code, "%s: %v", r.Source(), r.failure))
			}
		}
		status.Stats.Incomplete--
		o.line.Reset()
		r.encode(&o.line)
		to.part.CRC32 = crc32.Update(to.part.CRC32, crc32.IEEETable, o.line.Bytes())
		to.part.Bytes, o.unsaved = to.part.Bytes+int64(o.line.Len()), true
		if _, err := to.writer.Write(o.line.Bytes()); err != nil {
			return err
		}
	}
	return o.publish(ctx, cmp.Or(o.job.PartBytes, DefaultPartBytes))
}

// checkpoint makes what was added outlast a crash. The files come first: the store never counts a row that they lack.
func (o *output) checkpoint(ctx context.Context) error {
	if !o.unsaved {
		return nil
	}
	for _, s := range []*spool{o.predictions, o.errors} {
		if err := cmp.Or(s.writer.Flush(), s.file.Sync()); err != nil {
			return err
		}
	}
	err := o.job.save(ctx)
	o.unsaved = err != nil
	return err
}

// publish moves both files to the output folder once either has this size, so that what is there ends at one row.
// Only checkpointed rows go out, so after a crash in the middle the same file is written again with the same rows first.
func (o *output) publish(ctx context.Context, size int64) error {
	if max(o.predictions.part.Bytes, o.errors.part.Bytes) < size {
		return nil
	}
	if err := o.checkpoint(ctx); err != nil {
		return err
	}
	for _, s := range []*spool{o.predictions, o.errors} {
		if s.part.Bytes == 0 {
			continue
		}
		uri := o.job.spec.OutputDirectory.Join(fmt.Sprintf("%s_%04d.jsonl", s.name, s.part.Published+1))
		if err := o.job.out.Put(ctx, uri, io.NewSectionReader(s.file, 0, s.part.Bytes)); err != nil {
			return err
		}
	}
	for _, s := range []*spool{o.predictions, o.errors} {
		if s.part.Bytes > 0 {
			*s.part = ebb.Part{Published: s.part.Published + 1}
		}
	}
	o.job.run.Published = o.job.spec.Stats
	if err := o.job.save(ctx); err != nil {
		return err
	}
	return cmp.Or(o.predictions.file.Truncate(0), o.errors.file.Truncate(0))
}

// publishRest publishes the last, partly filled files.
func (j *job) publishRest(ctx context.Context) error {
	if j.run.Predictions.Bytes+j.run.Errors.Bytes == 0 {
		return nil
	}
	out, err := j.openOutput()
	if err != nil {
		return err
	}
	defer out.close()
	return out.publish(ctx, 1)
}

// failureLine is what a line of an errors file has besides the row.
type failureLine struct {
	Text   string `json:"text,omitempty"`
	Source string `json:"source"`
	Error  struct {
		Code    codes.Code `json:"code"`
		Message string     `json:"message"`
	} `json:"error"`
}

// encode writes one line. The row and the prediction are copied, never decoded, so their numbers stay as they are.
func (r result) encode(line *bytes.Buffer) {
	line.WriteByte('{')
	name, value := `"instance":`, r.Whole
	if r.Key != nil {
		name, value = `"key":`, r.Key
	}
	if value != nil {
		line.WriteString(name)
		line.Write(value)
		line.WriteByte(',')
	}
	if r.failure == nil {
		line.WriteString(`"prediction":`)
		line.WriteString(r.prediction)
		line.WriteString("}\n")
		return
	}
	failure := failureLine{Text: r.Text, Source: r.Source()}
	failure.Error.Message = r.failure.Message
	_ = failure.Error.Code.UnmarshalJSON([]byte(strconv.Quote(string(r.failure.Code)))) // Ebb's codes have gRPC's names
	rest, _ := json.Marshal(failure)                                                    // strings and numbers always encode
	line.Write(rest[1:])
	line.WriteByte('\n')
}
