package managed

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sbx/sbx/internal/session"
)

const (
	maxEventsSent, maxBlocks = 100, 1000
	// maxAttachedBytes bounds the stored files that one event names.
	maxAttachedBytes = 16 << 20
)

// readEvents checks the form of what a client sends. The engine knows whether it is due.
func (s *Service) readEvents(ctx context.Context, field string, adapter session.Adapter, sent []json.RawMessage) ([]session.Input, error) {
	if len(sent) > maxEventsSent {
		return nil, invalid(field, "it has more than the limit of %d events", maxEventsSent)
	}
	inputs := make([]session.Input, len(sent))
	for i, raw := range sent {
		at, in := item(field, i), &inputs[i]
		if err := readEvent(at, raw, in); err != nil {
			return nil, err
		}
		if j := slices.IndexFunc(in.Content, func(b session.Block) bool { return b.Type != "text" }); j >= 0 && adapter != session.Claude {
			return nil, invalid(item(at+".content", j), "the %s adapter takes only text; give the session a file as a resource", adapter)
		}
		whole, err := s.withFiles(ctx, at+".content", in.Content)
		if err != nil {
			return nil, err
		}
		if in.Type == session.UserCustomResult { // it goes to the agent at once
			in.Content = whole
		}
	}
	return inputs, nil
}

func readEvent(at string, raw json.RawMessage, in *session.Input) error {
	var kind session.Tag
	_ = json.Unmarshal(raw, &kind) // an unusable type is refused below
	if reason, known := map[string]string{
		"user.define_outcome": "sbx runs no grader; say what you want in a user.message",
		"user.tool_result":    "the agent's own tools run in the sandbox; answer a custom tool with " + session.UserCustomResult,
		"system.message":      "the kits' agents take a system prompt only as a turn starts; set the agent's system",
	}[kind.Type]; known {
		return invalid(at+".type", "%s is not offered: %s", kind.Type, reason)
	}
	if err := decode(at, raw, in); err != nil {
		return err
	}
	own := session.Input{Type: in.Type}
	var err error
	switch in.Type {
	case session.UserInterrupt:
	case session.UserMessage:
		if own.Content = in.Content; len(in.Content) == 0 {
			return invalid(at+".content", "give at least one block")
		}
	case session.UserConfirmation:
		own.ToolUseID, own.Result, own.DenyMessage = in.ToolUseID, in.Result, in.DenyMessage
		if err = checkText(at+".tool_use_id", in.ToolUseID, 1, 100); in.Result != "allow" && in.Result != "deny" {
			err = invalid(at+".result", "it is allow or deny")
		} else if in.Result == "allow" && in.DenyMessage != "" {
			err = invalid(at+".deny_message", "it goes only with the result deny")
		}
	case session.UserCustomResult:
		own.CustomToolUseID, own.Content, own.IsError = in.CustomToolUseID, in.Content, in.IsError
		err = checkText(at+".custom_tool_use_id", in.CustomToolUseID, 1, 100)
	default:
		return invalid(at+".type", "it is %s, %s, %s or %s", session.UserMessage, session.UserInterrupt, session.UserConfirmation, session.UserCustomResult)
	}
	if in.SessionThreadID != nil {
		return invalid(at+".session_thread_id", "a session has no threads")
	} else if err == nil && !sameJSON(own, *in) {
		return invalid(at, "it has a field that %s does not take", in.Type)
	} else if err != nil {
		return err
	}
	return checkBlocks(at+".content", in.Content, in.Type == session.UserMessage)
}

func checkBlocks(field string, blocks []session.Block, inMessage bool) error {
	if len(blocks) > maxBlocks {
		return invalid(field, "it has more than the limit of %d blocks", maxBlocks)
	}
	for i, block := range blocks {
		at := item(field, i)
		switch {
		case block.Type == "text":
			if block.Text == nil || inMessage && strings.TrimSpace(*block.Text) == "" {
				return invalid(at+".text", "it is required")
			}
		case block.Type == "image" || block.Type == "document":
			if err := checkSource(at+".source", block); err != nil {
				return err
			}
		case block.Type != "search_result" || inMessage:
			return invalid(at+".type", "it is text, image or document, or in a tool's result search_result")
		}
	}
	return nil
}

func checkSource(at string, block session.Block) error {
	var source session.Source
	if err := patch(at, block.Source, &source); err != nil {
		return err
	}
	switch {
	case source.Type == "file":
		return checkText(at+".file_id", source.FileID, 1, 100)
	case source.Type == "url":
		return checkText(at+".url", source.URL, 1, 8192)
	case source.Type != "base64" && (source.Type != "text" || block.Type != "document"):
		return invalid(at+".type", "it is base64, url or file, or for a document text")
	case source.Data == "" || source.MediaType == "":
		return invalid(at, "it needs data and a media_type")
	}
	if _, err := base64.StdEncoding.DecodeString(source.Data); err != nil && source.Type == "base64" {
		return invalid(at+".data", "it is not base64")
	}
	return nil
}

// withFiles puts the bytes of stored files in place of their IDs, which mean nothing to a model.
func (s *Service) withFiles(ctx context.Context, field string, blocks []session.Block) ([]session.Block, error) {
	blocks, room := slices.Clone(blocks), int64(maxAttachedBytes)
	for i, block := range blocks {
		var source session.Source
		if json.Unmarshal(block.Source, &source) != nil || source.Type != "file" {
			continue
		}
		at := item(field, i) + ".source.file_id"
		content, file, err := s.openFile(ctx, source.FileID)
		if err != nil {
			return nil, invalidBecause(at, err)
		}
		data, err := io.ReadAll(io.LimitReader(content, room+1))
		_ = content.Close() // it was only read
		source = session.Source{Type: "base64", MediaType: file.MimeType, Data: base64.StdEncoding.EncodeToString(data)}
		switch room -= int64(len(data)); {
		case err != nil:
			return nil, err
		case room < 0:
			return nil, invalid(at, "the event's files are larger than the limit of %d MiB; give the session a large one as a resource", maxAttachedBytes>>20)
		case block.Type == "image" && strings.HasPrefix(file.MimeType, "image/"), block.Type == "document" && file.MimeType == "application/pdf":
		case block.Type == "document" && utf8.Valid(data):
			source = session.Source{Type: "text", MediaType: "text/plain", Data: string(data)}
		default:
			return nil, invalid(at, "a model reads images, PDF and UTF-8 text, and this %s is %s; give the session the file as a resource", block.Type, file.MimeType)
		}
		blocks[i].Source, _ = json.Marshal(source) // only strings
	}
	return blocks, nil
}
