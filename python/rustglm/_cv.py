GLMClassifierCV = GLMRegressorCV = None
