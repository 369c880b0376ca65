defaults:
  - gymnasium
  - _self_

id: FrozenLake-v1
