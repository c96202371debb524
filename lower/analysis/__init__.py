"""Questions about statements, which the passes, the layouts and the back ends all ask."""
