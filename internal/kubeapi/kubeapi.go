// Package kubeapi is a typed client for a few kinds of Kubernetes object.
// client-go's own would link, and compile, every group of the API.
package kubeapi

import (
	"context"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
)

// Client reaches one API server.
type Client struct {
	Core, Networking rest.Interface
	Parameters       runtime.ParameterCodec
	HTTP             *http.Client
}

// New dials nothing yet.
func New(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(corev1.AddToScheme, networkingv1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	shared, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	group := func(root string, version schema.GroupVersion) (rest.Interface, error) {
		config := rest.CopyConfig(config)
		config.APIPath, config.GroupVersion = root, &version
		config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
		return rest.RESTClientForConfigAndClient(config, shared)
	}
	c := &Client{Parameters: runtime.NewParameterCodec(scheme), HTTP: shared}
	if c.Core, err = group("/api", corev1.SchemeGroupVersion); err != nil {
		return nil, err
	}
	c.Networking, err = group("/apis", networkingv1.SchemeGroupVersion)
	return c, err
}

// Object is a pointer to a kind of object.
type Object[T any] interface {
	*T
	runtime.Object
	metav1.Object
}

// List is a pointer to a list of them.
type List[L any] interface {
	*L
	runtime.Object
}

// Kind returns the client for a resource. An empty namespace means all, or none.
func Kind[T, L any, PT Object[T], PL List[L]](c *Client, group rest.Interface, resource, namespace string) *gentype.ClientWithList[PT, PL] {
	return gentype.NewClientWithList(resource, group, c.Parameters, namespace, func() PT { return new(T) }, func() PL { return new(L) })
}

// Pods returns the client for a namespace's pods, and the next three those of other kinds.
func (c *Client) Pods(namespace string) *gentype.ClientWithList[*corev1.Pod, *corev1.PodList] {
	return Kind[corev1.Pod, corev1.PodList](c, c.Core, "pods", namespace)
}

// Claims is like Pods.
func (c *Client) Claims(namespace string) *gentype.ClientWithList[*corev1.PersistentVolumeClaim, *corev1.PersistentVolumeClaimList] {
	return Kind[corev1.PersistentVolumeClaim, corev1.PersistentVolumeClaimList](c, c.Core, "persistentvolumeclaims", namespace)
}

// Events is like Pods.
func (c *Client) Events(namespace string) *gentype.ClientWithList[*corev1.Event, *corev1.EventList] {
	return Kind[corev1.Event, corev1.EventList](c, c.Core, "events", namespace)
}

// Policies is like Pods.
func (c *Client) Policies(namespace string) *gentype.ClientWithList[*networkingv1.NetworkPolicy, *networkingv1.NetworkPolicyList] {
	return Kind[networkingv1.NetworkPolicy, networkingv1.NetworkPolicyList](c, c.Networking, "networkpolicies", namespace)
}

// Namespace reads one.
func (c *Client) Namespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	return Kind[corev1.Namespace, corev1.NamespaceList](c, c.Core, "namespaces", "").Get(ctx, name, metav1.GetOptions{})
}
