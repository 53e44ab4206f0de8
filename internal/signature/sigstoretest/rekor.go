package sigstoretest

import (
	"crypto"
	"encoding/hex"
	"encoding/json"
	"math/bits"
	"net/http"
	"slices"
	"time"

	"github.com/go-openapi/runtime"
	"github.com/sigstore/rekor/pkg/generated/models"
	"github.com/sigstore/rekor/pkg/types"
	"github.com/sigstore/rekor/pkg/util"
	sigstore "github.com/sigstore/sigstore/pkg/signature"
)

// LogSize counts the entries in Rekor.
func (s *Sigstore) LogSize() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.leaves)
}

// addEntry checks an entry with Rekor's own code, as the real server does.
func (s *Sigstore) addEntry(w http.ResponseWriter, r *http.Request) error {
	proposed, err := models.UnmarshalProposedEntry(r.Body, runtime.JSONConsumer())
	if err != nil {
		return err
	}
	checked, err := types.CreateVersionedEntry(proposed)
	if err != nil {
		return err
	}
	body, err := types.CanonicalizeEntry(r.Context(), checked)
	if err != nil {
		return err
	}
	leaf := hash(slices.Concat([]byte{0}, body))
	s.mu.Lock()
	s.leaves = append(s.leaves, leaf)
	leaves := s.leaves
	s.mu.Unlock()

	index, top := len(leaves)-1, treeHash(leaves)
	signer := must(sigstore.LoadECDSASigner(s.rekorKey, crypto.SHA256))
	checkpoint := must(util.CreateAndSignCheckpoint(r.Context(), "rekor.example.test", 1, uint64(len(leaves)), top, signer))
	entry := map[string]any{"body": body, "integratedTime": time.Now().Unix(), "logID": hex.EncodeToString(keyID(s.rekorKey)), "logIndex": index}
	// Go sorts a map's keys, which makes this JSON canonical.
	promise := sign(s.rekorKey, must(json.Marshal(entry)))
	entry["verification"] = map[string]any{"signedEntryTimestamp": promise, "inclusionProof": map[string]any{
		"checkpoint": string(checkpoint), "hashes": pathToLast(leaves), "logIndex": index, "rootHash": hex.EncodeToString(top), "treeSize": len(leaves),
	}}
	uuid := hex.EncodeToString(leaf)
	w.Header().Set("ETag", uuid)
	w.Header().Set("Location", "/api/v1/log/entries/"+uuid)
	return reply(w, http.StatusCreated, map[string]any{uuid: entry})
}

// split divides two or more leaves as RFC 6962, section 2.1, does.
func split(leaves [][]byte) (left, right [][]byte) {
	n := 1 << (bits.Len(uint(len(leaves)-1)) - 1)
	return leaves[:n], leaves[n:]
}

func treeHash(leaves [][]byte) []byte {
	if len(leaves) == 1 {
		return leaves[0]
	}
	left, right := split(leaves)
	return hash(slices.Concat([]byte{1}, treeHash(left), treeHash(right)))
}

func pathToLast(leaves [][]byte) []string {
	if len(leaves) == 1 {
		return []string{}
	}
	left, right := split(leaves)
	return append(pathToLast(right), hex.EncodeToString(treeHash(left)))
}
