//go:build linux

package network

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/sbx/sbx/internal/guest/duplex"
	"github.com/sbx/sbx/internal/guest/protocol"
)

const (
	answerSeconds = 60
	dnsIdleLimit  = 10 * time.Second
	// maxQuery is far above one question with the longest name.
	maxQuery = 4096
)

func (g *Gateway) serveDatagrams(conn net.PacketConn) {
	query := make([]byte, maxQuery)
	for {
		n, sender, err := conn.ReadFrom(query)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if reply := g.answer(query[:n]); reply != nil {
			_, _ = conn.WriteTo(reply, sender)
		}
	}
}

// serveQueries is DNS over TCP, where each message follows its length (RFC 1035, 4.2.2).
func (g *Gateway) serveQueries(conn duplex.Socket) {
	defer conn.Close()
	for {
		_ = conn.SetDeadline(time.Now().Add(dnsIdleLimit))
		var length uint16
		if err := binary.Read(conn, binary.BigEndian, &length); err != nil || length > maxQuery {
			return
		}
		query := make([]byte, length)
		if _, err := io.ReadFull(conn, query); err != nil {
			return
		}
		reply := g.answer(query)
		if reply == nil {
			return
		}
		_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
	}
}

// answer returns the reply to a query, or nil if it is not one. No query is
// ever forwarded, since its name could carry data out.
func (g *Gateway) answer(query []byte) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, Response: true, OpCode: header.OpCode,
		RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	switch question, err := parser.Question(); {
	case err != nil:
		reply.RCode = dnsmessage.RCodeFormatError
	case header.OpCode != 0:
		reply.RCode = dnsmessage.RCodeNotImplemented
	default:
		reply.Questions = []dnsmessage.Question{question}
		reply.Answers, reply.RCode = g.resolve(question)
	}
	packed, err := reply.Pack()
	if err != nil {
		return nil
	}
	return packed
}

func (g *Gateway) resolve(question dnsmessage.Question) ([]dnsmessage.Resource, dnsmessage.RCode) {
	name := strings.TrimSuffix(question.Name.String(), ".")
	if !isHostName(name) {
		return nil, dnsmessage.RCodeNameError
	}
	name = strings.ToLower(name)
	local := name == protocol.GatewayHost || strings.EqualFold(name, g.Hostname) || strings.HasSuffix("."+name, ".localhost")
	if !local && (!g.Capture || strings.HasSuffix(name, ".arpa")) {
		return nil, dnsmessage.RCodeNameError
	}
	if question.Type != dnsmessage.TypeA || question.Class != dnsmessage.ClassINET {
		return nil, dnsmessage.RCodeSuccess
	}
	address := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	if !local {
		address = g.names.address(name)
	}
	return []dnsmessage.Resource{{
		Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class, TTL: answerSeconds},
		Body:   &dnsmessage.AResource{A: address.As4()},
	}}, dnsmessage.RCodeSuccess
}

// isHostName keeps out of a CONNECT the bytes that DNS allows and HTTP does not.
func isHostName(name string) bool {
	return name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.") == ""
}
