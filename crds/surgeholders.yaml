# Generated from src/api by `npm run generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: surgeholders.lastcall.dev
spec:
  group: lastcall.dev
  scope: Namespaced
  names:
    kind: SurgeHolder
    listKind: SurgeHolderList
    plural: surgeholders
    singular: surgeholder
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
      schema:
        openAPIV3Schema:
          type: object
          description: Controls the pod of the same name while its replacement starts. lastcall makes and deletes it.
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              default: {}
              properties:
                replicas:
                  type: integer
                  description: Always zero.
                  minimum: 0
                  maximum: 0
                  default: 0
            status:
              type: object
              default: {}
              properties:
                replicas:
                  type: integer
                  description: Always zero.
                  minimum: 0
                  maximum: 0
                  default: 0
