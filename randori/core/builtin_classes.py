"""The stable names by which configs and checkpoints refer to built-in classes.

To move or rename a class, edit its import path here. Never change a name: run directories store it.
"""

BUILTIN_CLASS_PATHS = {
    # Games and environments. Each name is also that of a file in conf/env.
    "connect4": "randori.games.connect4:ConnectFour",
    "go": "randori.games.go.game:Go",
    "gomoku": "randori.games.gomoku:Gomoku",
    "gymnasium": "randori.envs.environment:Environment",
    "openspiel": "randori.games.openspiel:OpenSpiel",
    "othello": "randori.games.othello:Othello",
    "pettingzoo": "randori.games.pettingzoo.game:PettingZoo",
    "tictactoe": "randori.games.tictactoe:TicTacToe",
    # Networks.
    "encoders": "randori.networks.shapes:Encoders",
    "mlp": "randori.networks.shapes:Mlp",
    "residual_mlp": "randori.networks.shapes:ResidualMlp",
    "resnet": "randori.networks.shapes:ResNet",
    "table": "randori.networks.shapes:Table",
    # Algorithms.
    "alphago": "randori.algorithms.alphago.algorithm:AlphaGo",
    "dqn": "randori.algorithms.dqn.algorithm:Dqn",
    "policy_gradient": "randori.algorithms.policy_gradient.algorithms:PolicyGradient",
    "ppo": "randori.algorithms.policy_gradient.algorithms:Ppo",
    "tabular": "randori.algorithms.tabular.algorithm:Tabular",
    "zero": "randori.algorithms.zero.algorithm:Zero",
    # The algorithms of stages.
    "alphago_rl": "randori.algorithms.alphago.reinforcement:RlPolicyStage",
    "alphago_rollout": "randori.algorithms.alphago.rollout:RolloutPolicyStage",
    "alphago_sl": "randori.algorithms.alphago.imitation:SupervisedPolicyStage",
    "alphago_value": "randori.algorithms.alphago.value:ValueNetworkStage",
    "distillation": "randori.algorithms.distillation.algorithm:Distillation",
}
