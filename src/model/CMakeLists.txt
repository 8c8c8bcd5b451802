trainer_library(model SOURCES initialize.cpp network.cpp resample.cpp resnet.cpp PRIVATE OpenMP::OpenMP_CXX)
set_target_properties(trainer_model PROPERTIES CXX_STANDARD 17)
