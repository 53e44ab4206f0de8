//go:build linux

package network

import (
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// loopbackIndex is the same in every network namespace.
const loopbackIndex = 1

// InstallEngineCapture is [InstallCapture] for a sandbox with a Docker engine
// inside. What is routed to that engine's bridges passes, and its containers'
// connections to names are captured.
func InstallEngineCapture() error { return installCapture(true) }

func onInterface(key expr.MetaKey, operator expr.CmpOp) []expr.Any {
	return []expr.Any{
		&expr.Meta{Key: key, Register: 1},
		&expr.Cmp{Register: 1, Op: operator, Data: binaryutil.NativeEndian.PutUint32(loopbackIndex)},
	}
}

// captureContainers takes only the addresses that DNS lends, since traffic
// between two containers may pass this hook too.
func captureContainers(conn *nftables.Conn, table *nftables.Table) {
	chain := conn.AddChain(&nftables.Chain{
		Table: table, Name: "containers", Type: nftables.ChainTypeNAT,
		Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityNATDest,
	})
	pool := newNameTable()
	first := pool.pool.Addr().As4()
	conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: slices.Concat(
		onInterface(expr.MetaKeyIIF, expr.CmpOpNeq),
		match(expr.PayloadBaseNetworkHeader, destinationOffset, expr.CmpOpGt, pool.last.AsSlice()),
		match(expr.PayloadBaseNetworkHeader, destinationOffset, expr.CmpOpLte, []byte{first[0], first[1] + 1, 255, 255}),
		carries(unix.IPPROTO_TCP), sendTo(ownAddress, capturePort),
	)})
}

// ServeContainers follows [Gateway.ServeNames], and serves the containers of an
// engine inside at the address that they can reach.
func (g *Gateway) ServeContainers() error {
	if err := g.serveNamesAt(ownAddress, ownAddress); err != nil {
		return err
	}
	return g.serveProxyAt(ownAddress)
}
