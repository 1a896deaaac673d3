apiVersion: berth/v1
kind: PolicyTest
metadata: {name: routers}
spec:
  policies: [policy.yaml]
  cases:
    - name: a router may take port 443
      manifest: router.yaml
      expect: {deny: [], warn: []}
    - name: nobody else may
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web, namespace: shop}
        spec:
          containers: [{name: web, image: example.com/web:1, ports: [{containerPort: 8443, hostPort: 443}]}]
      expect: {deny: [host-port-forbidden]}
