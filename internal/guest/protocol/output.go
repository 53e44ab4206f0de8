package protocol

// CallStartupOutput waits a while for output of the startup steps. The request
// is the [StartupOutput.End] of the last reply, or 0; what precedes it is discarded.
const CallStartupOutput = "startup-output@sbx"

// StartupOutput is what the startup steps have written, and nobody has acknowledged.
type StartupOutput struct {
	Pieces []OutputPiece `json:"pieces,omitempty"`
	// Lost says that older pieces had to make room.
	Lost bool   `json:"lost,omitempty"`
	End  uint64 `json:"end"`
}

// OutputPiece is one read from a step, its end, or with neither its beginning.
type OutputPiece struct {
	Step     int    `json:"step"`
	Data     []byte `json:"data,omitempty"`
	ExitCode *int   `json:"exitCode,omitempty"`
}
