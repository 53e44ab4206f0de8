// Command turn runs one turn with an approval, through the unmodified Go SDK. It
// prints each event, and picks the stream up again wherever it breaks.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx, beta := context.Background(), anthropic.NewClient().Beta // ANTHROPIC_BASE_URL and ANTHROPIC_API_KEY
	tools := anthropic.BetaManagedAgentsAgentToolset20260401Params{Type: "agent_toolset_20260401"}
	tools.DefaultConfig.PermissionPolicy.OfAlwaysAsk = &anthropic.BetaManagedAgentsAlwaysAskPolicyParam{Type: "always_ask"}
	agent := must(beta.Agents.New(ctx, anthropic.BetaAgentNewParams{
		Name: "careful", Model: anthropic.BetaManagedAgentsModelConfigParams{ID: "claude-sonnet-4-5"}, System: anthropic.String("Mind the marmalade."),
		Tools: []anthropic.BetaAgentNewParamsToolUnion{{OfAgentToolset20260401: &tools}},
	}))
	environment := must(beta.Environments.New(ctx, anthropic.BetaEnvironmentNewParams{Name: "plain"}, option.WithJSONSet("sandbox.variables", json.RawMessage(os.Args[2]))))
	session := must(beta.Sessions.New(ctx, anthropic.BetaSessionNewParams{
		Agent: anthropic.BetaSessionNewParamsAgentUnion{OfString: anthropic.String(agent.ID)}, EnvironmentID: environment.ID,
	}))
	seen := converse(ctx, &beta.Sessions.Events, session.ID, os.Args[1])

	var stored []string
	pages := beta.Sessions.Events.ListAutoPaging(ctx, session.ID, anthropic.BetaSessionEventListParams{Limit: anthropic.Int(3)})
	for pages.Next() {
		stored = append(stored, pages.Current().ID)
	}
	if !slices.Equal(seen, must(stored, pages.Err())) {
		log.Fatalf("streamed %v, and stored %v", seen, stored)
	}
	if _, err := beta.Sessions.Get(ctx, "sesn_none", anthropic.BetaSessionGetParams{}); statusOf(err) != http.StatusNotFound {
		log.Fatalf("a missing session gave %v", err)
	}
	if ended := must(beta.Sessions.Archive(ctx, session.ID, anthropic.BetaSessionArchiveParams{})); ended.Status != "terminated" || ended.Usage.OutputTokens == 0 {
		log.Fatal(ended.RawJSON())
	}
}

func statusOf(err error) int {
	if refusal := new(anthropic.Error); errors.As(err, &refusal) {
		return refusal.StatusCode
	}
	return 0
}

func converse(ctx context.Context, events *anthropic.BetaSessionEventService, session, message string) (seen []string) {
	send := func(event anthropic.BetaManagedAgentsEventParamsUnion) {
		must(events.Send(ctx, session, anthropic.BetaSessionEventSendParams{Events: []anthropic.BetaManagedAgentsEventParamsUnion{event}}))
	}
	stream := events.StreamEvents(ctx, session, anthropic.BetaSessionEventStreamParams{})
	send(anthropic.BetaManagedAgentsEventParamsUnion{OfUserMessage: &anthropic.BetaManagedAgentsUserMessageEventParams{
		Type:    "user.message",
		Content: []anthropic.BetaManagedAgentsUserMessageEventParamsContentUnion{{OfText: &anthropic.BetaManagedAgentsTextBlockParam{Type: "text", Text: message}}},
	}})
	for {
		for stream.Next() {
			event := stream.Current()
			seen = append(seen, event.ID)
			fmt.Println(event.Type, strings.TrimSpace(detail(event)))
			if event.Type == "session.status_idle" && event.StopReason.Type != "requires_action" {
				return must(seen, stream.Close())
			}
			for _, id := range event.StopReason.EventIDs {
				send(anthropic.BetaManagedAgentsEventParamsUnion{OfUserToolConfirmation: &anthropic.BetaManagedAgentsUserToolConfirmationEventParams{
					Type: "user.tool_confirmation", ToolUseID: id, Result: "allow",
				}})
			}
		}
		if status := statusOf(stream.Err()); status > 0 && status < http.StatusInternalServerError {
			log.Fatal(stream.Err())
		}
		fmt.Println("reconnecting")
		time.Sleep(200 * time.Millisecond)
		stream = events.StreamEvents(ctx, session, anthropic.BetaSessionEventStreamParams{}, option.WithHeader("Last-Event-ID", seen[len(seen)-1]))
	}
}

func detail(event anthropic.BetaManagedAgentsStreamSessionEventsUnion) string {
	switch typed := event.AsAny().(type) {
	case anthropic.BetaManagedAgentsUserMessageEvent:
		return typed.Content[0].Text
	case anthropic.BetaManagedAgentsAgentMessageEvent:
		return typed.Content[0].Text
	case anthropic.BetaManagedAgentsAgentToolResultEvent:
		return typed.Content[0].Text
	case anthropic.BetaManagedAgentsAgentToolUseEvent:
		return typed.Name
	}
	return event.StopReason.Type
}
