# The pages after the README, in the order in which the site lists them.
Tutorials:
  - docs/tutorials/vehicle
  - docs/tutorials/recipes
  - docs/tutorials/retraining
Background:
  - docs/concepts
  - docs/attacks
  - docs/limits
Training:
  - docs/your-vehicle
  - docs/flows
  - docs/captures
  - docs/v2x
  - docs/public-data
  - docs/validation
  - docs/evaluation
  - docs/extending
  - docs/federation
In service:
  - docs/detecting
  - docs/investigating
  - docs/operating
  - docs/team
Research:
  - docs/results
  - docs/papers
  - docs/pitfalls
  - docs/credits
Reference:
  - docs/commands
  - docs/settings
  - docs/api
  - docs/can-checks
  - docs/formats
  - docs/can-formats
The project:
  - docs/contributing
  - docs/architecture
  - CHANGELOG
