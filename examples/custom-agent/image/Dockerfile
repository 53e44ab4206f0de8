FROM docker/sandbox-templates:shell
COPY notes /usr/local/bin/notes
