package ebb

// LogBatch is what a deployment's replicas have written since a cursor.
type LogBatch struct {
	Items  []LogNews `json:"items"`
	Cursor string    `json:"cursor"` // asks for what follows this batch
	// Failure is set if a replica has crashed since the cursor. It may have come and gone between two reads.
	Failure *Failure `json:"failure,omitempty"`
	Omitted int      `json:"omitted,omitempty"` // replicas beyond the number that one caller can follow
}

// LogNews is one replica's part of a LogBatch.
type LogNews struct {
	ReplicaLog
	Gap     bool   `json:"gap,omitempty"`     // lines may be missing before these
	Ended   bool   `json:"ended,omitempty"`   // the replica is gone
	Problem string `json:"problem,omitempty"` // why its log cannot be read now
}

// LogTail is the end of a replica's log, oldest first. The very last line may be unfinished.
type LogTail []LogLine

// LogLine is a line with a stamp, which never changes and which no line that is written later has. So a reader finds
// its place again in a log that repeats itself.
type LogLine struct {
	Stamp uint64 `json:"stamp"`
	Text  string `json:"text"`
}

// Lines returns the lines without their stamps.
func (t LogTail) Lines() []string {
	lines := make([]string, len(t))
	for i, line := range t {
		lines[i] = line.Text
	}
	return lines
}
