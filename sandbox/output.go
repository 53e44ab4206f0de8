package sandbox

import (
	"fmt"
	"time"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/plaintext"
)

// These bound what a sandbox that never stops printing costs the host.
const (
	outputPause     = 100 * time.Millisecond
	linesPerPause   = 5000
	linesWereMissed = "(sbx: some lines are missing here)"
)

// stepLog passes one command's output to [Host.Log].
type stepLog struct {
	log       func(kit, step string, lines []string)
	kit, step string
	splitter  outputLines
	lines     []string
}

func (s *Sandbox) newStepLog(kit, step string) *stepLog {
	l := &stepLog{log: s.host.Log, kit: kit, step: step}
	l.splitter = outputLines{report: func(Progress) {}, each: l.add}
	return l
}

func (l *stepLog) add(line string) { l.lines = append(l.lines, line) }

func (l *stepLog) begin(title string) { l.add("$ " + title) }

func (l *stepLog) Write(data []byte) (int, error) {
	defer l.flush()
	return l.splitter.Write(data)
}

func (l *stepLog) end(exitCode int) {
	l.splitter.endLine()
	if exitCode != 0 {
		l.add(fmt.Sprintf("(sbx: exit code %d)", exitCode))
	}
}

func (l *stepLog) flush() {
	if l.log != nil && len(l.lines) > 0 {
		l.log(l.kit, l.step, l.lines)
	}
	l.lines = nil
}

// logStartup copies the startup commands' output for as long as the guest that
// is connected now stays so.
func (s *Sandbox) logStartup() {
	steps := s.config.Plan.Startup
	guest, _ := s.link.current()
	if guest == nil || s.host.Log == nil || len(steps) == 0 {
		return
	}
	logs, titles, position := make([]*stepLog, len(steps)), make([]string, len(steps)), map[string]int{}
	for i, step := range steps {
		logs[i] = s.newStepLog(step.Kit, fmt.Sprintf("setup.startup[%d]", position[step.Kit]))
		titles[i] = stepTitle(step.Description, plaintext.ShellWords(step.Command...))
		position[step.Kit]++
	}
	go func() {
		for end := uint64(0); ; {
			asked := time.Now()
			output, err := guest.StartupOutput(s.lifetime, end)
			if err != nil {
				return
			}
			end = output.End
			logPieces(output, logs, titles)
			// After a quiet spell, acknowledge at once: a daemon that follows would repeat the lines.
			if !sleep(s.lifetime, outputPause-time.Since(asked)) {
				return
			}
		}
	}()
}

func logPieces(output protocol.StartupOutput, logs []*stepLog, titles []string) {
	budget, lost := linesPerPause, output.Lost
	for _, piece := range output.Pieces {
		if piece.Step < 0 || piece.Step >= len(logs) {
			continue
		}
		l := logs[piece.Step]
		if lost {
			l.add(linesWereMissed)
		}
		switch lost = false; {
		case piece.ExitCode != nil:
			l.end(*piece.ExitCode)
		case len(piece.Data) == 0:
			l.begin(titles[piece.Step])
		default:
			_, _ = l.splitter.Write(piece.Data)
		}
		if budget -= len(l.lines); budget < 0 {
			l.lines = append(l.lines[:len(l.lines)+budget], linesWereMissed)
			l.flush()
			return
		}
		l.flush()
	}
}
