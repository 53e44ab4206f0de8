package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sbx/sbx/internal/hint"
)

// explain adds what failed, and the next step, to an error of the API.
func (b *Backend) explain(action string, err error) error {
	if err == nil || errors.Is(err, context.Canceled) || hint.Of(err) != "" {
		return err
	}
	says := func(words string) bool { return strings.Contains(err.Error(), words) }
	failure := fmt.Errorf("%s: %w", action, err)
	var status apierrors.APIStatus
	switch answered := errors.As(err, &status); {
	case says("getting credentials"):
		return hint.With(failure, "the daemon runs the kubeconfig's credential program without your shell's variables; give them under its env, and check it with `kubectl get pods`")
	case !answered:
		return hint.With(fmt.Errorf("the cluster at %s does not answer (%w)", b.config.Host, failure), "check it with `kubectl get pods`, and the setting kubernetes.context")
	case apierrors.IsUnauthorized(err):
		return hint.With(fmt.Errorf("the cluster at %s does not accept your credentials", b.config.Host), "sign in again, and check with `kubectl get pods`")
	case says("exceeded quota"):
		return hint.With(fmt.Errorf("the namespace's quota is used up: %w", failure),
			"stop or remove other sandboxes, ask for less (--cpus, --memory, kubernetes.volumeSize), or have it raised; see `kubectl describe quota -n %s`", b.namespace)
	case says("failed quota"):
		return hint.With(fmt.Errorf("the namespace's quota needs limits: %w", failure), "pass --cpus and --memory, or give the namespace a LimitRange")
	case says("usage per PersistentVolumeClaim"):
		return hint.With(failure, "set kubernetes.volumeSize, or the kit's size, within `kubectl describe limitrange -n %s`", b.namespace)
	case says("usage per Container") || says("usage per Pod") || says("limit to request ratio") || says("must be less than or equal to"):
		return hint.With(failure, "pass --cpus and --memory within `kubectl describe limitrange -n %s`", b.namespace)
	case says("security context constraint"):
		return hint.With(failure, "a sandbox runs as root, and an init container needs NET_ADMIN; have the account given a constraint that allows both")
	case says("violates PodSecurity"):
		return hint.With(failure, "an init container needs NET_ADMIN to take the pod's network away; allow that with: kubectl label --overwrite namespace %s pod-security.kubernetes.io/enforce=privileged", b.namespace)
	case says("RuntimeClass"):
		return hint.With(failure, "choose one from `kubectl get runtimeclasses`, with --runtime or the setting kubernetes.runtimeClass")
	case apierrors.IsForbidden(err) && says(" cannot "):
		return hint.With(failure, "have the account given the Role of sbx's Helm chart in the namespace %s", b.namespace)
	}
	return failure
}

func unlessMissing(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
