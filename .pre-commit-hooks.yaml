- id: agentpost-validate
  name: agentpost validate
  description: Check agent messages against their formats
  entry: agentpost validate
  language: rust
  # Most JSON in a repository is not mail. Set `files` to where your messages are.
  files: (^|/)(inbox|outbox|messages)/.*\.jsonl?$
  # One process already uses every core, and prints one summary.
  require_serial: true
- id: agentpost-reservations
  name: agentpost reservations
  description: Refuse a commit of files that another agent has reserved
  entry: agentpost reserve --check --staged
  language: rust
  # pre-commit passes neither a deleted file nor the old name of a renamed one.
  pass_filenames: false
  always_run: true
