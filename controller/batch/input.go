package batch

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"

	"github.com/ebb-serving/terraform-provider-ebb/controller/batch/rows"
	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// survey returns what the input is. The first time it reads the input to find out. Later it checks that the files
// which are still needed are the same, since skipping rows by their count is right only then.
func (j *job) survey(ctx context.Context) (survey ebb.BatchSurvey, err error) {
	var found bool
	err = j.Service.Store.Read(ctx, func(tx *store.Tx) error {
		survey, found, err = store.BatchSurveys.Find(tx, j.name)
		return err
	})
	if err != nil {
		return survey, err
	}
	if !found {
		return j.firstSurvey(ctx)
	}
	files, _ := remaining(survey.Files, j.saved)
	for _, file := range files {
		if err := j.reread(ctx, file, func(io.Reader) error { return nil }); err != nil {
			return survey, err
		}
	}
	return survey, nil
}

func (j *job) firstSurvey(ctx context.Context) (survey ebb.BatchSurvey, err error) {
	uris, err := j.in.Expand(ctx, j.spec.Input.URIs)
	if err != nil {
		return survey, err
	}
	if err := j.out.CheckWritable(ctx, j.spec.OutputDirectory); err != nil {
		return survey, err
	}
	counter := rows.Survey{Format: j.format(survey)}
	for _, uri := range uris {
		file := ebb.InputFile{URI: uri}
		file.SHA256, err = j.read(ctx, uri, func(content io.Reader) (err error) {
			file.Rows, err = counter.Add(uri, content)
			return err
		})
		if err != nil {
			return survey, err
		}
		survey.Files = append(survey.Files, file)
		j.spec.Stats.Incomplete += file.Rows
	}
	if j.spec.Stats.Incomplete == 0 {
		return survey, ebb.Errorf(ebb.InvalidArgument, "the input has no rows: %.300q", j.spec.Input.URIs[:min(len(j.spec.Input.URIs), 3)])
	}
	survey.Columns = counter.Types()
	return survey, j.Service.Store.Write(ctx, func(tx *store.Tx) error {
		return cmp.Or(store.BatchSurveys.Put(tx, j.name, survey), j.write(tx))
	})
}

func (j *job) format(survey ebb.BatchSurvey) rows.Format {
	return rows.Format{Input: j.spec.Input, Instance: j.spec.Instance, Columns: survey.Columns}
}

// remaining returns the files that hold rows after the first done, and how many to skip in the first of them.
// A file whose last row is done stays in, because it may not have been checked yet.
func remaining(files []ebb.InputFile, done int64) (_ []ebb.InputFile, skip int64) {
	for len(files) > 0 && files[0].Rows < done {
		files, done = files[1:], done-files[0].Rows
	}
	return files, done
}

// read hands a file to use, and returns the hash of the whole of it.
func (j *job) read(ctx context.Context, uri ebb.URI, use func(io.Reader) error) ([]byte, error) {
	file, err := j.in.Open(ctx, uri)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	content := io.TeeReader(interruptible{ctx, file}, hash)
	if err = use(content); err == nil {
		_, err = io.Copy(io.Discard, content)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", uri, err)
	}
	return hash.Sum(nil), nil
}

// interruptible lets a cancel or a shutdown come before the end of a large file.
type interruptible struct {
	ctx  context.Context
	file io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.file.Read(p)
}

// reread is read for a file that must be as the survey found it.
func (j *job) reread(ctx context.Context, file ebb.InputFile, use func(io.Reader) error) error {
	sum, err := j.read(ctx, file.URI, use)
	if err == nil && !bytes.Equal(sum, file.SHA256) {
		return changed(file)
	}
	return err
}

func changed(file ebb.InputFile) error {
	return ebb.Errorf(ebb.FailedPrecondition, "%s has changed since the job began, so the results would not match it. Submit the job again.", file.URI)
}

// batches calls emit with each batch of the rows after the first done. A batch may span files.
func (j *job) batches(ctx context.Context, format rows.Format, files []ebb.InputFile, done int64, size int, emit func([]result) error) error {
	var batch []result
	var weight int
	add := func(row rows.Row) error {
		adds := max(len(row.Instance), len(row.Whole)) + len(row.Key) + len(row.Text)
		if len(batch) == size || (len(batch) > 0 && weight+adds > ebb.MaxRowBytes) {
			if err := emit(batch); err != nil {
				return err
			}
			batch, weight = make([]result, 0, len(batch)), 0
		}
		batch, weight = append(batch, result{Row: row}), weight+adds
		return nil
	}

	files, skip := remaining(files, done)
	for _, file := range files {
		err := j.reread(ctx, file, func(content io.Reader) error {
			left := file.Rows - skip
			for row, err := range format.Read(file.URI, content, skip) {
				if err != nil {
					return err
				}
				if left--; left < 0 {
					return changed(file)
				}
				if err := add(row); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		skip = 0
	}
	return emit(batch)
}
