# A workspace of sbx's own, with a task, read-only input and a place for results.
#   sbx env run -- -p 'Do what TASK.md says'
#   sbx sync word-count
#   sbx env rm
schemaVersion: "1"
name: word-count
agent: ${{ env.args.agent }}
args:
  agent: {default: claude, description: The agent that does the task}
sandboxOptions: {ttl: 2h}
manifest:
  entries:
    TASK.md:
      content: Count the words of each file in /input, and write a table to results/words.md.
  mounts:
    # With a bucket, these would be like s3://BUCKET/PREFIX.
    - {source: "file://./input", path: /input}
    - {source: "file://./results", path: results, readOnly: false}
