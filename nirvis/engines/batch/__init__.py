"""The batch engine: all shots of a head as one wavefront on Dr.Jit, with Mitsuba's scene for ray queries.

Unshadowed lighting is evaluated analytically. Only visibility and one bounce are sampled, and they are filtered apart
from the textures, so that no denoiser is needed. A sample has four channels: R, G, B and NIR.
"""
