# Built by `deploy/image`, which gathers the binary and the libraries that it needs.
FROM scratch
COPY system/ /
# A new volume takes its owner from the folder that it covers.
COPY --chown=65532:65532 writable/ /
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENV PATH=/usr/local/bin GRIDTIDE_DATA=/data
EXPOSE 7420 8175
ENTRYPOINT ["gridtide"]
CMD ["--help"]
