package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/chat"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/cli/terminal"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/textfile"
)

const maxPipedMessage = 1 << 20

// chatting is one run of `sbx chat`.
type chatting struct {
	*app
	agent, message, approval, environment, session string

	talk  chat.Conversation
	typed *typedLines
}

func newChatCommand(a *app) *cobra.Command {
	c := &chatting{app: a}
	cmd := &cobra.Command{
		Use:   "chat [AGENT]",
		Short: "Talk to an agent in a session of its own",
		Long: `Talk to an agent that was applied, by name or ID, or to a built-in kit's. Only
its answers go to standard output.

In a terminal the chat has many turns: Ctrl-C interrupts one, and Ctrl-D leaves,
keeping the session. With --message or piped input it has one turn, after which
the session is archived and its sandbox goes.

--tool-approval answers the calls that the agent's policy asks about. With ask
and no terminal, they are named and left waiting, and the exit status is 1. A
built-in kit's agent asks about no call, or with ask or deny given, about all.`,
		Example: "  sbx chat claude\n  sbx chat reviewer --message 'What changed today?' --tool-approval deny\n  sbx chat --session sesn_abc --tool-approval allow",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch c.agent = cmp.Or(args...); {
			case c.agent == "" && c.session == "":
				return usageError(cmd, errors.New("name an agent, or a session with --session"))
			case c.session != "" && c.environment != "":
				return usageError(cmd, errors.New("a session keeps its environment, so --session takes no --environment"))
			case cmd.Flags().Changed("message") && strings.TrimSpace(c.message) == "":
				return usageError(cmd, errors.New("--message is empty"))
			}
			return c.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&c.message, "message", "m", "", "take one turn with this `TEXT`")
	flags.Var(oneOf(&c.approval, "allow", "deny", "ask"), "tool-approval", "how to answer a call that needs approval (default ask)")
	flags.StringVar(&c.environment, "environment", "", "the environment's `NAME` or ID (default the one beside the agent, the only one, or default)")
	flags.StringVar(&c.session, "session", "", "go on with the session of this `ID`")
	return cmd
}

func (c *chatting) run(ctx context.Context) error {
	client := c.agentService()
	c.talk = chat.Conversation{Client: client, Answer: c.stdout, Note: c.say, Decide: c.decide}
	if terminal.Is(c.stdout) {
		c.talk.Answer = &plaintext.LineWriter{To: c.stdout} // a turn ends its last line
	}
	interactive := c.canAsk() && c.message == ""
	session, err := c.open(ctx, interactive)
	if err != nil {
		return err
	}
	if interactive {
		return c.converse(ctx)
	}
	if c.talk.Busy() {
		err = c.talk.Finish(ctx)
	}
	if err == nil && c.message != "" {
		if err = c.talk.Say(ctx, c.message); err == nil {
			err = c.talk.Finish(ctx)
		}
	}
	return c.close(ctx, session, err)
}

func (c *chatting) open(ctx context.Context, interactive bool) (session api.Resource, err error) {
	if c.talk.Session = c.session; c.session != "" {
		if session, err = c.talk.Client.Resource(ctx, http.MethodGet, api.ResourcePath("session", c.session), nil); err != nil {
			return session, hint.With(err, "list the sessions with: sbx session ls")
		}
		if agent, _ := session.Fields["agent"].(map[string]any); c.agent != "" && c.agent != agent["id"] && c.agent != agent["name"] {
			return session, hint.With(fmt.Errorf("session %s is with the agent %v", session.ID, agent["name"]), "leave the agent out")
		}
		if session.ArchivedAt != nil {
			return session, hint.With(fmt.Errorf("session %s is archived", session.ID), "leave --session out, to start another")
		}
		// A turn that waits needs no message, and a script's input may never end.
		if err := c.talk.CatchUp(ctx); err != nil || c.talk.Busy() {
			return session, err
		}
	}
	if !interactive && c.message == "" {
		if c.message, err = c.pipedMessage(ctx); err != nil {
			return session, err
		}
	}
	if c.session != "" {
		return session, nil
	}
	title, _, _ := strings.Cut(strings.TrimSpace(c.message), "\n")
	session, err = chat.Start(ctx, c.talk.Client, chat.Request{Agent: c.agent, Environment: c.environment, Title: output.Truncate(title, 80),
		OneTurn: !interactive, AskAlways: c.approval == "ask" || c.approval == "deny"}, c.say)
	c.talk.Session = session.ID
	return session, err
}

func (c *chatting) pipedMessage(ctx context.Context) (string, error) {
	var text []byte
	done := make(chan error, 1)
	go func() {
		var err error
		if !terminal.Is(c.stdin) {
			text, err = io.ReadAll(io.LimitReader(c.stdin, maxPipedMessage+1))
		}
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case err := <-done:
		if err != nil {
			return "", err
		}
	}
	if len(text) > maxPipedMessage {
		return "", hint.With(fmt.Errorf("the message is larger than the limit of %d MiB", maxPipedMessage>>20), "send less of it")
	}
	text, err := textfile.Decode(text)
	if err == nil && strings.TrimSpace(string(text)) == "" {
		err = errors.New("there is no message, and no terminal to type one in")
	}
	return string(text), hint.With(err, "give --message TEXT, or pipe text in")
}

// close leaves no turn running for a chat that was interrupted, and no sandbox for one that is over.
func (c *chatting) close(ctx context.Context, session api.Resource, failure error) error {
	resume := "sbx chat --session " + session.ID
	if errors.Is(failure, chat.ErrUndecided) {
		for _, call := range c.talk.Waiting() {
			c.say("Waiting for approval: %s (%s)", chat.Describe(call), call.ID)
		}
		return hint.With(failure, "answer them with `%s --tool-approval allow`, or deny", resume)
	}
	interrupted := ctx.Err() != nil
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupPatience)
	defer cancel()
	if interrupted && c.talk.Busy() && c.talk.Interrupt(ctx) == nil {
		_ = c.talk.Finish(ctx) // the interruption is what is reported
	}
	if c.talk.Busy() {
		c.note("the turn may still be running; follow it with: %s", resume)
	} else if session.Metadata[chat.Mark] == chat.OneTurn {
		if _, err := c.talk.Client.Resource(ctx, http.MethodPost, api.ResourcePath("session", session.ID)+"/archive", nil); err != nil {
			c.warn("the session was not archived: %v; remove it with: sbx session rm %s", err, session.ID)
		}
	}
	return failure
}
