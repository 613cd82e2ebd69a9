ARG NODE_IMAGE=node:24-alpine

# The output is plain JavaScript, so one build serves every platform.
FROM --platform=$BUILDPLATFORM ${NODE_IMAGE} AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY scripts/build.mjs scripts/
COPY src src
# A pod uses its service account, so the library that reads kubeconfig files is left out unless this is "true".
ARG WITH_KUBECONFIG=false
RUN node scripts/build.mjs && rm -r dist/sandbox \
  && if [ "$WITH_KUBECONFIG" != true ]; then npm pkg delete dependencies.@kubernetes/client-node; fi \
  && npm prune --omit=dev --ignore-scripts --no-audit --no-fund \
  && find node_modules -type f \( -name '*.d.ts' -o -name '*.d.mts' -o -name '*.d.cts' -o -name '*.map' \) -exec rm {} +

FROM ${NODE_IMAGE}
WORKDIR /app
COPY package.json LICENSE ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
# A number, so that the kubelet can verify runAsNonRoot.
USER 1000:1000
ENTRYPOINT ["node", "/app/dist/cli/main.js"]
CMD ["controller"]
