type: environment
name: "NAME"
# Sessions reach the kits' own hosts and these. Without networking, your policy applies.
networking:
  allowed_hosts: [github.com, api.github.com]
  allow_package_managers: true
# packages:
#   apt: [jq]
