package protocol

import "time"

// CallStop takes a process's ID, and answers when it and all that it started have ended.
const CallStop = "stop@sbx"

// StopGrace is how long a process that is being stopped has before it is killed.
const StopGrace = 5 * time.Second

// ExitTimedOut is the code of a process that reached its [ProcessSpec.Timeout], as with timeout(1).
const ExitTimedOut = 124
