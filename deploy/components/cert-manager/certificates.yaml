apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: berth
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
spec:
  selfSigned: {}
---
# A long-lived CA of its own, so that renewing the serving certificate never changes the caBundle.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: berth-ca
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
spec:
  isCA: true
  commonName: berth-ca
  duration: 87600h
  secretName: berth-ca
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: berth}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: berth-ca
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
spec:
  ca: {secretName: berth-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: berth
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
spec:
  dnsNames: [berth.berth-system.svc]
  secretName: berth-serving
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: berth-ca}
