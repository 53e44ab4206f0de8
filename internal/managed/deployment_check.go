package managed

import (
	"cmp"
	"net/http"
)

// deploymentCheckRoute lets `sbx apply` check a deployment whose agent and environment are not made yet.
func deploymentCheckRoute() Route {
	return answerBody("POST /v1/deployments/check", "Check a deployment's own fields, and store nothing; sbx adds this",
		func(_ *Service, _ *http.Request, in DeploymentRequest) (Deployment, error) {
			d := storedDeployment{Deployment: Deployment{TimeoutSeconds: defaultRunTimeout}}
			_, err := in.sessionRequest()
			err = cmp.Or(d.apply(in, now()), err)
			return d.Deployment, err
		})
}
