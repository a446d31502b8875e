"""Static fault trees, in Galileo text and Open-PSA XML."""
