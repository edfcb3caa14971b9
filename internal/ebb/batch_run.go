package ebb

// BatchRun is the controller's record of a job that has not ended.
type BatchRun struct {
	Job        Name `json:"job"`
	Deployment Name `json:"deployment"`
	Deploy     Name `json:"deploy"` // the operation
	// Predictions and Errors are stored together with the job's counts, and hold exactly the rows that those count.
	Predictions Part `json:"predictions"`
	Errors      Part `json:"errors"`
	// Published counts the rows in the files before those. A controller that lacks the rest predicts it again.
	Published CompletionStats `json:"published"`
	// Stopped is set once no more rows will be sent, and Cause says why if some were left.
	Stopped bool   `json:"stopped,omitempty"`
	Cause   *Error `json:"cause,omitempty"`
}

// Part is the output file that is being filled.
type Part struct {
	Published int    `json:"published"` // how many came before it
	Bytes     int64  `json:"bytes"`
	CRC32     uint32 `json:"crc32"` // of those bytes
}

// BatchSurvey is what a first reading of a job's input found. It fixes the files and their contents.
type BatchSurvey struct {
	Files   []InputFile `json:"files"`
	Columns ColumnTypes `json:"columns,omitempty"`
}

// ColumnTypes says what each column of CSV is sent as. One that it leaves out is text.
type ColumnTypes map[string]ColumnType

// ColumnType is a type of JSON value.
type ColumnType string

// The types of a column that is not text.
const (
	NumberColumn  ColumnType = "number"
	BooleanColumn ColumnType = "boolean"
)

// InputFile is one file of a survey.
type InputFile struct {
	URI    URI    `json:"uri"`
	Rows   int64  `json:"rows"`
	SHA256 []byte `json:"sha256"`
}
