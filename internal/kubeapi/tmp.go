package kubeapi
import (
_ "k8s.io/client-go/tools/cache"
_ "k8s.io/client-go/tools/clientcmd"
_ "k8s.io/client-go/tools/remotecommand"
)
