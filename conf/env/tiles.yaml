# Uncover every red tile of a 4x4 board, and as few white ones as possible (Kumar et al., 2022).
name: tiles
data_dir: null # the authors' data folder; null uses rlfb's generated boards
validation: false # for tuning: hold out 25 more boards, and score those instead of the test boards
grounding: none # or auto, program_pen_library, program_pen_nolibrary, human, synth, text
descriptions: null # for grounding=text: a CSV file with the columns board and description
text_model: FacebookAI/roberta-base # a name on Hugging Face, or a folder
max_episode_steps: 25 # in training
max_test_steps: 120
