-- The version of whistler.
return "0.1.0"
