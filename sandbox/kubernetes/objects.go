package kubernetes

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sbx/sbx/sandbox"
)

const (
	labelHome    = "sbx.home"
	labelSandbox = "sbx.sandbox"
	// labelGeneration is that of the instance that made the object.
	labelGeneration = "sbx.generation"

	noteName = "sbx.name"
	// noteHolds is what a claim is for: a volume's path, or one of the shared claims.
	noteHolds = "sbx.holds"
)

// The policy is all that a stopped instance has of its own, so it bears what must be remembered.
const (
	// noteArchitecture is set by the first start. The files suit no other.
	noteArchitecture = "sbx.architecture"
	// noteImage is the instance's, and notePinned what its first pod made of that.
	noteImage  = "sbx.image"
	notePinned = "sbx.pinned"
	// noteStopped is when sbx last stopped the instance, unless it has started since.
	noteStopped = "sbx.stopped"
)

func keyOf(object metav1.Object) string {
	return sandbox.Instance{ID: object.GetLabels()[labelSandbox], Generation: generationOf(object)}.Key()
}

func generationOf(object metav1.Object) int {
	number, _ := strconv.Atoi(object.GetLabels()[labelGeneration])
	return number
}

// slug keeps at most limit lower-case letters, digits and inner hyphens of text.
func slug(text string, limit int) string {
	text = strings.Trim(strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '-'
	}, strings.ToLower(text)), "-")
	return cmp.Or(strings.TrimRight(text[:min(len(text), limit)], "-"), "sandbox")
}

// objectName differs for each sandbox and part, and fits wherever a name goes.
func (b *Backend) objectName(instance sandbox.Instance, part string) string {
	sum := sha256.Sum256([]byte(b.options.HomeID + "\x00" + instance.ID + "\x00" + part))
	return fmt.Sprintf("sbx-%s-%x", slug(instance.Name, 40), sum[:6])
}

func (b *Backend) labels(instance sandbox.Instance) map[string]string {
	return map[string]string{labelHome: b.options.HomeID, labelSandbox: instance.ID, labelGeneration: strconv.Itoa(instance.Generation)}
}

func (b *Backend) metadata(instance sandbox.Instance, part string) metav1.ObjectMeta {
	labels := b.labels(instance)
	labels["app.kubernetes.io/managed-by"] = "sbx"
	return metav1.ObjectMeta{Name: b.objectName(instance, part), Labels: labels, Annotations: map[string]string{noteName: instance.Name}}
}

// policy has no rule, and so allows the instance's pod nothing.
func (b *Backend) policy(instance sandbox.Instance) *networkingv1.NetworkPolicy {
	policy := &networkingv1.NetworkPolicy{ObjectMeta: b.metadata(instance, instance.Key()), Spec: networkingv1.NetworkPolicySpec{
		PodSelector: metav1.LabelSelector{MatchLabels: b.labels(instance)},
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress},
	}}
	policy.Annotations[noteImage] = instance.Image
	return policy
}
