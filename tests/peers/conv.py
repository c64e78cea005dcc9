from peers import negative_padding, product_scale

DEPARTURES = {"Conv": negative_padding, "ConvTranspose": negative_padding}
SCALES = {"Conv": product_scale, "ConvTranspose": product_scale}
